import io
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from media import write_audio

import latticework as lw
from latticework import plot
from latticework.plot.style import plain_text

matplotlib.use("agg")
LETTERS = lw.Vocabulary(["-", "|", "a", "b", "$"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def scores(path, tokens):
    table = np.full((len(path), tokens), 0.01 / (tokens - 1), np.float32)
    table[np.arange(len(path)), path] = 0.99
    return np.log(table)


def drawn(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return figure.axes


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def labels(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize(("path", "expected"), [(None, "b blank $ a"), ([2, 2, 0, 1], "a a blank |")])
def test_the_line_visits_the_paths_tokens(path, expected):
    ax = drawn(plot.emissions(scores([3, 0, 4, 2], 5) + 7, LETTERS, path))[0]
    assert [rows(ax)[int(row)] for row in ax.lines[0].get_ydata()] == expected.split()
    assert ax.images[0].get_array()[rows(ax).index("b"), 0] == pytest.approx(0.99, abs=1e-4)


def test_a_large_vocabulary_and_a_long_input_show_a_readable_part():
    vocabulary = lw.Vocabulary(["-", *(f"▁w{index}" for index in range(1999))])
    log_probs = scores(np.arange(3000) % 2000, 2000)
    ax = drawn(plot.emissions(log_probs, vocabulary, start=100))[0]
    assert (len(rows(ax)), ax.get_xlim()) == (46, (100, 145))
    whole = plot.emissions(log_probs, vocabulary, end=3000).axes[0].images[0].get_array()
    assert whole.shape == (50, 1000)
    assert whole.max(axis=1).min() > 0.98  # no spike is lost


def test_the_trellis_shows_occupancies_and_the_best_path():
    *_, gamma = drawn(plot.trellis(scores([0, 2, 2, 0, 2, 1, 3, 0], 5), LETTERS, "Aa, b."))[:3]
    assert list(gamma.lines[0].get_ydata()) == [0, 1, 1, 2, 3, 5, 7, 8]
    table = gamma.images[0].get_array()
    assert table.argmax(axis=0).tolist() == [0, 1, 1, 2, 3, 5, 7, 8]
    np.testing.assert_allclose(table.sum(axis=0), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("tokens", "text", "expected"),
    [("- ▁ ▁the ▁c at a t", "The cat at", "▁the ▁c at ▁ at"), ("- 你 好 吗", "你好，吗？", "你 好 吗")],
)
def test_a_text_is_cut_into_tokens(tokens, text, expected):
    vocabulary = lw.Vocabulary(tokens.split())
    assert rows(plot.trellis(scores([0] * 9, len(vocabulary)), vocabulary, text).axes[0]) == expected.split()


@pytest.mark.parametrize("as_samples", [False, True])
def test_an_alignment_lies_over_its_own_stretch_of_sound(tmp_path, as_samples):
    samples = np.zeros(16000 * 30, np.float32)
    samples[16000 * 22 : 16000 * 23] = np.random.default_rng(0).normal(0, 0.1, 16000)
    words = (
        lw.Word("early", 1, 2, 1.0),
        lw.Word(r"$\x^$", 22, 23, 1.0, phones=(lw.Phone("K", 22, 23),)),
        lw.Word("never", None, None, 0.0, "unspoken"),
    )
    transcript = lw.Transcript("x", 30.0, r"early $\x^$ never", words, (lw.Gap(23, 24, "so"),))
    audio = samples if as_samples else write_audio(tmp_path / "x.wav", samples)
    top, tier, phones = drawn(plot.alignment(transcript, audio, sample_rate=16000, start=20, end=25))
    assert (labels(tier), labels(phones)) == ([r"$\x^$", "[so]"], ["K"])
    levels = top.images[0].get_array().mean(axis=0)
    loud = np.flatnonzero(levels > (levels.min() + levels.max()) / 2) / len(levels) * 5 + 20
    assert [loud[0], loud[-1]] == pytest.approx([22, 23], abs=0.03)


@pytest.mark.skipif(len(plain_text()["fontfamily"]) < 2, reason="needs a Chinese font")
@pytest.mark.filterwarnings("error")  # Matplotlib warns of a missing glyph
def test_chinese_has_its_glyphs():
    assert rows(drawn(plot.emissions(scores([1, 2], 3), lw.Vocabulary("-你好")))[0]) == ["blank", "你", "好"]


def test_a_lattice_shows_rivals_with_their_posteriors():
    log_probs = np.log([[0.01, 0.01, 0.72, 0.25, 0.01], [0.96, 0.01, 0.01, 0.01, 0.01]])
    lattice = lw.GraphDecoder(lw.compile_graph(LETTERS, ["a", "b"])).lattice(log_probs)
    best, rival = (label.split("\n") for label in labels(drawn(plot.lattice(lattice))[0])[:2])
    assert (best[0], rival[0]) == ("a", "b")
    assert int(best[1][:-1]) / int(rival[1][:-1]) == pytest.approx(0.72 / 0.25, rel=0.1)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plot.emissions(scores([0], 5), LETTERS, start=5), "nothing to show"),
        (lambda: plot.emissions(scores([0], 5), LETTERS, [0, 1]), "one token"),
        (lambda: plot.trellis(scores([0], 5), LETTERS, "a7"), "no token for '7'"),
        (lambda: plot.trellis(scores([0], 5), LETTERS, "aa"), "needs 3 frames"),
        (lambda: plot.trellis(scores([0] * 9000, 5), LETTERS, [2, 3] * 2000), "give a stretch"),
        (lambda: plot.alignment(lw.Transcript("x", 1.0, "", ())), "audio="),
    ],
)
def test_what_cannot_be_drawn_is_explained(draw, cause):
    with pytest.raises(lw.LatticeworkError, match=cause):
        draw()


def test_without_matplotlib_the_extra_is_named():
    code = "import sys; sys.modules['matplotlib'] = None; import latticework.plot"
    assert (
        "'plot' extra" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
