"""Exact edges and phones: of English, of a toy language, and of a TextGrid's speakers."""

import wave
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from media import write_audio
from reading import assert_in_order, statuses, times
from toy_speech import WORDS, sentence, speak

import latticework as lw
from latticework.io.audio import Samples
from latticework.io.corpus import read_corpus
from latticework.io.corpus_textgrids import channels_of
from latticework.io.formats.textgrid import Tier
from latticework.pipeline.alignment import Aligner
from latticework.pipeline.alignment.edges import Refiner, Take, packaged_language
from latticework.pipeline.batch.jobs import AlignmentJob
from latticework.pipeline.options import AlignmentOptions

RATE = 16000
OPENING = "The keeper climbed the stairs before dark."


def phones(word):
    if word.phones:
        assert (word.phones[0].start, word.phones[-1].end) == (word.start, word.end)
        assert all(one.start < one.end == other.start for one, other in pairwise(word.phones))
    return " ".join(phone.phone for phone in word.phones)


def toy_take(count, seed=0):
    """With the true spans. The take's own are as far off as a network's."""
    rng = np.random.default_rng(seed)
    words = sentence(rng, count)
    samples, spans = speak(words, rng)
    edges, ranks = np.unique(spans, return_inverse=True)
    rough = (edges + rng.uniform(-0.05, 0.05, len(edges)))[ranks].tolist()
    timed = tuple(lw.Word(word, *span, 1.0) for word, span in zip(words, rough, strict=True))
    transcript = lw.Transcript("toy", len(samples) / RATE, " ".join(words), timed)
    return Take(transcript, Samples(samples, RATE)), np.array(spans)


@pytest.mark.parametrize("lexicon", [None, lw.Lexicon({word: " ".join(word.upper()) for word in WORDS[:-1]})])
def test_another_language_trains_on_its_own_recording(lexicon):
    take, truth = toy_take(330)
    [result] = Refiner(AlignmentOptions(language="fi"), lexicon).refine([take])
    assert (
        np.abs(times(result.words) - truth).mean() < np.abs(times(take.transcript.words) - truth).mean() / 2
    )
    assert_in_order(result)
    for word, before in zip(result.words, take.transcript.words, strict=True):
        if lexicon is None:
            assert word.phones is None
        elif word.word in lexicon:
            assert phones(word) == " ".join(word.word.upper())
        else:
            assert (word.start, word.end, word.phones) == (*times([before])[0].round(6), ())


def test_too_little_audio_keeps_the_networks_edges():
    take, _ = toy_take(20)
    assert Refiner(AlignmentOptions(language="fi"), None).refine([take]) == [take.transcript]


@pytest.mark.parametrize(
    ("text", "options", "language"),
    [
        (OPENING, {}, "en"),
        ("Zorblax!", {}, "en"),
        ("Hyvaa huomenta kaikille ystaville", {}, None),
        ("Der Wärter stieg die Treppe hinauf.", {}, None),
        ("Hyvaa huomenta kaikille", {"language": "en-GB"}, "en"),
        (OPENING, {"edges": "trained"}, None),
    ],
)
def test_only_english_gets_the_english_model(text, options, language):
    assert packaged_language(AlignmentOptions(**options), text) == language


@pytest.mark.parametrize(
    ("gains", "second", "expected"),
    [
        ([[1, 0.1], [0.1, 1]], (1, 2), [0, 1]),
        ([[0.1, 1], [1, 0.1]], (1, 2), [1, 0]),
        ([[1, 0.01], [0.3, 0.1]], (1, 2), [0, 1]),
        ([[1, 0.8], [0.9, 1]], (1, 2), [None, None]),
        ([[1, 0], [1, 0]], (1, 2), [None, None]),
        ([[1, 0], [0, 1]], (0, 1), [0, 1]),
    ],
)
def test_each_speaker_finds_their_channel(gains, second, expected):
    spans = [(0, 1), second]
    voices = np.random.default_rng(0).normal(0, 0.1, (2, 2 * RATE))
    voices *= [np.repeat([span == (0, 1), span == (1, 2)], RATE) for span in spans]
    channels = [Samples(each.astype("f"), RATE) for each in np.transpose(gains) @ voices]
    assert channels_of([Tier("", "", False, 2, [(*span, "hi")]) for span in spans], channels) == expected


@pytest.fixture(scope="module")
def align(example, model):
    """The example, with the network's work done once."""

    def run(text=example.text, **options):
        aligner = Aligner(AlignmentOptions(model=model, second_model="none", **options))
        return aligner.align("", Samples(example.samples, RATE), text, [example.emissions])

    return run


@pytest.mark.slow
def test_english_has_phones_and_the_same_verdicts(align, example):
    text = example.text.replace("small boats", "").replace("storm.", "storm — of the century at sea.")
    exact, rough = align(text), align(text, edges="network")
    assert (statuses(exact), exact.gaps) == (statuses(rough), rough.gaps)
    assert 0.005 < np.nanmean(np.abs(times(exact.words) - times(rough.words))) < 0.05
    assert_in_order(exact)
    said = {word.word: phones(word) for word in exact.words}
    assert [said[word] for word in ("keeper", "12", "—", "century")] == ["K IY P ER", "T W EH L V", "", ""]
    # The hiss of "she" is far higher than its vowel.
    hiss, vowel = (
        example.samples[round(p.start * RATE) : round(p.end * RATE)] for p in exact.words[10].phones
    )
    assert np.diff(hiss).std() / hiss.std() > 2 * np.diff(vowel).std() / vowel.std()


@pytest.mark.slow
def test_a_lexicon_overrides_and_keeps_its_stress(align, tmp_path):
    (lexicon := tmp_path / "my.dict").write_text("KEEPER  K IY1 P AH0\n")
    assert [*map(phones, align(lexicon=lexicon).words[1:3])] == ["K IY1 P AH0", "K L AY M D"]
    with pytest.raises(lw.LatticeworkError, match="not trained with: iː k p ə"):
        align(lexicon=lw.Lexicon({"keeper": "k iː p ə"}))


@pytest.mark.slow
def test_sound_that_does_not_fit_keeps_the_networks_edges(align, example):
    rough, noise = align(edges="network"), np.random.default_rng(0).normal(0, 1, len(example.samples))
    refiner = Refiner(AlignmentOptions(), None)
    [result] = refiner.refine([Take(rough, Samples(example.samples + noise.astype("f"), RATE))])
    assert times(result.words) == pytest.approx(times(rough.words))
    assert all(map(phones, result.words))
    foreign = replace(rough.words[1], word="смотритель")
    words = (rough.words[0], foreign, *rough.words[2:])
    [result] = refiner.refine([Take(replace(rough, words=words), Samples(example.samples, RATE))])
    assert result.words[1] == replace(foreign, phones=())


@pytest.mark.slow
def test_a_stereo_textgrid_in_a_corpus(align, example, cli, tmp_path):
    clean = align()
    shift, length = clean.words[7].start - 0.2, clean.words[15].end - clean.words[7].start + 0.2
    channels = [example.samples[round(start * RATE) :][: round(length * RATE)] for start in (0, shift)]
    with wave.open(str(tmp_path / "talk.wav"), "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.stack(channels, 1) * 32767).astype("<i2").tobytes())
    end = clean.words[6].end + 0.2
    tiers = f'"IntervalTier"\n"Zoë"\n0\n9\n2\n0\n{end}\n"{OPENING}"\n8\n9\n"Past the end"\n'
    tiers += f'"IntervalTier"\n"Bo"\n0\n9\n1\n0\n{end}\n"From the top, she could see"\n'
    header = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n9\n<exists>\n2\n'
    (tmp_path / "talk.TextGrid").write_text(header + tiers, "utf-16")
    options = "--format", "textgrid", "--second-model", "none"
    assert cli("align", tmp_path, "-o", tmp_path, "--overwrite", *options).status == 1
    assert cli("align", tmp_path, "-o", tmp_path / "out", *options).status == 0
    result = lw.load(tmp_path / "out" / "talk.TextGrid")
    zoe, bo = ([word for word in result.words if word.speaker == name] for name in ("Zoë", "Bo"))
    assert times(zoe) == pytest.approx(times(clean.words[:7]), abs=0.04)
    assert times(bo) == pytest.approx(times(clean.words[7:13]) - shift, abs=0.04)
    assert phones(bo[2]) == "T AA P"


@pytest.mark.slow
def test_a_corpus_adapts_to_its_speakers(align, example, tmp_path):
    for speaker, name in ("ann", "a"), ("ann", "b"), ("bo", "c"):
        samples = np.diff(example.samples[: 3 * RATE], 2 * (name == "b"))  # in another colour
        write_audio(tmp_path / "in" / speaker / f"{name}.wav", samples).with_suffix(".txt").write_text(
            OPENING
        )
    assert not lw.align_corpus(tmp_path / "in", tmp_path / "out", second_model="none").failed
    adapted, alone = (lw.load(tmp_path / "out" / f"{name}.json").words for name in "ac")
    assert 0 < np.abs(times(adapted) - times(alone)).max() < 0.05


def test_a_corpus_in_another_language_is_one_group_once_it_is_long_enough(tmp_path):
    for number in range(4):
        path = write_audio(tmp_path / f"s{number}" / f"{number}.wav", np.zeros(8000 * 25), 8000)
        path.with_suffix(".txt").write_text("Hyvaa huomenta kaikille")
    job, utterances = AlignmentJob(AlignmentOptions()), read_corpus(tmp_path)
    assert job.groups(utterances[:3]) == {}
    assert [group.texts for group in job.groups(utterances).values()] == [["Hyvaa huomenta kaikille"] * 4] * 4
