"""Finding texts in audio with no model, and in TextGrids. test_hmm_training.py trains on long recordings."""

import numpy as np
import pytest
from media import write_audio
from numpy.testing import assert_allclose
from praatio import textgrid
from toy_speech import TONES, sentence, speak

from latticework.io.corpus import read_corpus
from latticework.io.corpus_textgrids import split_by_textgrid
from latticework.io.lexicon import Lexicon
from latticework.models.features import mfcc
from latticework.phones.phone_set import PhoneSet
from latticework.phones.pronouncer import Pronouncer
from latticework.train.gmm_hmm.segmentation import cut_points, find_phones
from latticework.train.gmm_hmm.text_hmm import PAUSE, TextHmm
from latticework.trellis.dense.forward_backward import forward_backward


def test_the_text_hmm_agrees_with_the_same_hmm_as_a_matrix():
    random = np.random.default_rng(0)
    hmm = TextHmm.of_words([random.integers(1, 7, 2 * size) for size in (1, 3, 2, 2)], 0.4, 0.3)
    matrix = np.diag(hmm.stay) + np.diag(hmm.step[1:], 1) + np.diag(hmm.skip[2:], 2)
    scores, start = random.normal(size=(25, 7)), random.dirichlet(np.ones(len(matrix)))
    emissions = np.vstack([np.zeros(len(matrix)), scores[:, hmm.pdfs]])
    with np.errstate(divide="ignore"):
        last = forward_backward(np.log(start), np.log(matrix), emissions).posteriors[-1]
        emissions[-1] += np.log(np.where(hmm.pdfs == PAUSE, 1, 0.01))
        posteriors = forward_backward(np.log(start), np.log(matrix), emissions).posteriors
    placed = hmm.posteriors(scores, start)
    assert_allclose(placed.first, posteriors[0], atol=1e-3)
    assert_allclose(placed.last, last, atol=1e-4)
    assert_allclose(placed.occupancy, posteriors[1:] @ np.eye(7)[hmm.pdfs], atol=1e-3)


def test_cuts_fall_in_pauses_and_leave_no_scrap():
    cepstra = np.ones((3300, 13))
    for middle in (300, 1000, 2200, 3200):
        cepstra[middle - 19 : middle + 20] = 0
    assert cut_points(cepstra).tolist() == [0, 1000, 2200, 3300]


@pytest.mark.slow
def test_a_few_sentences_show_where_their_phones_are():
    random = np.random.default_rng(0)
    texts = [sentence(random, 15) for _ in range(6)]
    spoken = [speak(words, random) for words in texts]
    pronouncer = Pronouncer(Lexicon({}), PhoneSet(TONES), spells=True)
    recordings = [(mfcc(samples), words) for (samples, _), words in zip(spoken, texts, strict=True)]
    click = mfcc(np.repeat([0.5, 0.0], [20, 780])), ["a"]
    *found, of_click = find_phones([*recordings, click], pronouncer)
    names = dict(zip(pronouncer.phones.family, pronouncer.phones.names, strict=True))
    right = [
        names[families[round(100 * start) + 3]] == word[0]
        for families, words, (_, times) in zip(found, texts, spoken, strict=True)
        for word, (start, _) in zip(words, times, strict=True)
    ]
    assert np.mean(right) > 0.9
    assert len(of_click) == len(click[0])


def utterances(folder, tiers):
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, 9))
    grid.save(str(folder / "talk.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    write_audio(folder / "talk.wav", np.zeros(9 * 16000, np.float32))
    return split_by_textgrid(*read_corpus(folder))


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        (
            {
                "Ann": [(1, 2, "So, how?"), (5, 6, "Ah.")],
                "Bo": [(2, 4, "Slowly")],
                "notes": [(0, 9, "noisy")],
            },
            [("talk/Ann", 1, 2, "So, how?"), ("talk/Ann", 5, 6, "Ah."), ("talk/Bo", 2, 4, "Slowly")],
        ),
        (
            {"words": [(0, 1, "so"), (1.2, 2, "how"), (2, 8, "sp"), (8, 9, "ah")], "phones": [(0, 1, "S")]},
            [("talk/words", 0, 2.25, "so how"), ("talk/words", 7.75, 9, "ah")],
        ),
    ],
)
def test_a_textgrid_gives_the_utterances_and_their_speakers(tmp_path, tiers, expected):
    assert [(u.speaker, u.audio.start, u.audio.end, u.text) for u in utterances(tmp_path, tiers)] == expected


def test_a_textgrid_yields_to_a_text_and_its_faults_are_named(tmp_path):
    assert "no interval" in str(utterances(tmp_path, {"Ann": []})[0].fault)
    (tmp_path / "talk.TextGrid").write_text("not a grid")
    assert "cannot be read as a TextGrid" in str(split_by_textgrid(*read_corpus(tmp_path))[0].fault)
    (tmp_path / "talk.lab").write_text("so how")
    assert [each.read_text().strip() for each in utterances(tmp_path, {"Ann": [(1, 2, "ah")]})] == ["so how"]
