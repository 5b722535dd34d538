"""What counts as said: one wrong word, noise, labels, and a second model. All against planted speech."""

from dataclasses import replace

import numpy as np
import pytest
from reading import LETTERS, PIECES, RATE, TICK, assert_in_order, read, sentences, statuses, times

import latticework as lw
from latticework.pipeline.alignment.second_opinion import Excerpts, Second
from latticework.pipeline.alignment.summary import differences

either_model = pytest.mark.parametrize("vocabulary", [LETTERS, PIECES], ids=["letters", "pieces"])
SAID = "they took a print from wood blocks in fourteen fifty five and sold it"
TEXT = "They took a print from wood blocks in 1455 and sold it."


def doubts(result):
    return {word.word: (word.heard or "").lower() for word in result.words if word.confidence < 0.7}


@either_model
@pytest.mark.parametrize(
    ("right", "wrong", "heard"),
    [
        ("blocks", "block", "blocks"),
        ("print", "printing", "print"),
        ("wood", "good", "wood"),
        ("wood", "zinc", "wood"),
        ("1455", "1999", "fourteen fifty five"),
    ],
)
def test_a_changed_word_is_doubted_and_says_what_was_heard(vocabulary, right, wrong, heard):
    result = read(SAID, vocabulary).align(TEXT.replace(right, wrong))
    assert (doubts(result), statuses(result), result.gaps) == ({wrong: heard}, "a" * 12, ())
    assert differences(result) == "1 of 12 words in doubt"


@either_model
@pytest.mark.parametrize("place", [0, 2, 7, 11])
def test_a_word_that_is_left_out_is_a_gap_however_short(vocabulary, place):
    reading, words = read(SAID, vocabulary), TEXT.split()
    expected = reading.align(TEXT).words[place]
    result = reading.align(" ".join(words[:place] + words[place + 1 :]))
    assert [gap.text.lower() for gap in result.gaps] == [words[place].lower().strip(".")]
    assert times(result.gaps) == pytest.approx(times([expected]), abs=0.05)
    assert doubts(result) == {}


@either_model
@pytest.mark.parametrize("added", ["a", "very", "beautifully"])
@pytest.mark.parametrize("place", [0, 5, 12])
def test_an_added_word_is_unspoken(vocabulary, added, place):
    words = TEXT.split()
    result = read(SAID, vocabulary).align(" ".join([*words[:place], added, *words[place:]]))
    assert statuses(result) == "a" * place + "u" + "a" * (12 - place)


@either_model
@pytest.mark.parametrize("kept", [0, 0.4])
def test_a_passage_under_noise_is_forced_through(vocabulary, kept):
    text = " ".join(sentences(12))
    reading = read(text, vocabulary)
    result = reading.drowned(15, 25, kept).align(text)
    assert "u" not in statuses(result) and result.gaps == ()
    errors = np.abs(times(result.words) - reading.spans)
    assert errors.max() < 2 and np.mean(errors < 0.2) > 0.85
    assert all(word.confidence < 0.7 for word in result.words if 16 < word.start < 24 and len(word.word) > 5)
    assert_in_order(result)


def test_a_passage_in_place_of_silence_is_unspoken():
    before, unread, after = sentences(3)
    result = read(f"{before} 6s {after}").align(f"{before} {unread} {after}")
    assert statuses(result) == "".join(c * len(s.split()) for c, s in zip("aua", sentences(3), strict=True))


def test_under_noise_the_right_text_is_kept_and_a_wrong_one_refused():
    text = " ".join(sentences(20))
    noisy = read(text).drowned(kept=0.4)
    assert "u" not in statuses(noisy.align(text))
    with pytest.raises(lw.LatticeworkError, match=r"does not match.*--trust-text"):
        noisy.align(" ".join(sentences(20, seed=1)))


@either_model
@pytest.mark.parametrize("written", [slice(0, 4), slice(1, 5), slice(3, 6)])
def test_a_trusted_text_has_a_time_for_every_word(vocabulary, written):
    text = " ".join(sentences(6)[written])
    result = read(" ".join(sentences(3)), vocabulary).align(f"ANN: {text} [music]", trust_text=True)
    assert [word.word for word in result.words] == text.split() and "u" not in statuses(result)
    assert_in_order(result)


def test_a_trusted_text_that_cannot_fit_is_refused():
    with pytest.raises(lw.LatticeworkError, match=r"cannot fit in the audio: it takes at least \d+"):
        read(SAID).align(" ".join(sentences(40)), trust_text=True)


@either_model
def test_labels_and_tags_take_no_sound(vocabulary):
    reading = read("did you see it . yes . sure . no", vocabulary)
    result = reading.align("HOST: Did you see it? (laughs)\nJess: Yes. ♪\nSpeaker 2: Sure. [music]\n>> No.")
    spoken = [word for word in result.words if word.status != "unspoken"]
    assert [word.speaker for word in spoken] == [*["HOST"] * 4, "Jess", "Speaker 2", None]
    assert times(spoken) == pytest.approx(reading.spans, abs=0.13)
    assert differences(result) == ""


def test_a_label_that_is_read_aloud_is_timed():
    result = read("hamlet . who is there . nobody").align("HAMLET: Who is there?\nGHOST: Nobody.")
    assert statuses(result) == "aaaaua"


def test_dashes_part_words_and_the_end_of_a_line_does_not():
    reading = read("wait . what a lighthouse")
    result = reading.align("Wait—what a light-\nhouse")
    assert [word.word for word in result.words] == ["Wait—", "what", "a", "lighthouse"]
    assert times(result.words) == pytest.approx(reading.spans, abs=0.13)


class Rehearing:
    """A second model that hears what a `Reading` has, and notes for how long it was asked to."""

    def __init__(self, reading):
        self.vocabulary, self.emissions, self.seconds = reading.vocabulary, reading.emissions, 0

    def emission_chunks(self, excerpts):
        whole = self.emissions
        for start, end in np.rint(excerpts.spans * RATE / whole.stride).astype(int):
            samples, ticks = (end - start) * whole.stride, whole.stride // TICK
            self.seconds += samples / RATE
            loudness = whole.loudness[start * ticks : end * ticks]
            yield replace(whole, log_probs=whole.log_probs[start:end], loudness=loudness, samples=samples)


def test_a_right_text_that_is_heard_well_needs_no_second_model():
    assert doubts(read(SAID).align(TEXT, second=Second(None, pytest.fail))) == {}


def test_the_second_model_hears_only_the_doubts_and_settles_them():
    before, after = " ".join(sentences(10)), " ".join(sentences(10, seed=1))
    first = read(f"{before} {SAID.replace('wood', 'wool')} . {after}")
    second = Rehearing(read(f"{before} {SAID} . {after}"))
    text = f"{before} {TEXT.replace('sold', 'bought')} {after}"
    result = first.align(text, second=Second(None, lambda: second))
    assert doubts(first.align(text)) == {"wood": "wool", "bought": "sold"}
    assert doubts(result) == {"bought": "sold"}
    assert times(result.words) == pytest.approx(times(first.align(text).words), abs=0.03)
    assert second.seconds < result.duration / 8


def test_the_second_model_times_what_the_first_cannot_hear():
    text = " ".join(sentences(8))
    reading = read(text)
    result = reading.drowned().align(text, second=Second(None, lambda: Rehearing(reading)))
    assert doubts(result) == {}
    assert times(result.words)[:, 0] == pytest.approx(reading.spans[:, 0], abs=0.2)


def test_speech_that_the_second_model_passes_over_is_no_silence():
    text = " ".join(sentences(12))
    reading = read(text)
    faint = reading.drowned(15, 25, kept=0.3)
    faint.emissions.loudness[15 * RATE // TICK : 25 * RATE // TICK] = reading.emissions.loudness.max() - 20
    result = faint.align(text, second=Second(None, lambda: Rehearing(reading.drowned(15, 25))))
    assert "u" not in statuses(result)


def test_excerpts_of_a_sound():
    class Ramp:
        def blocks(self, rate):
            return iter(np.arange(100).reshape(10, 10))

    excerpts = Excerpts(Ramp(), np.array([[0.5, 2.5], [2.8, 3.0], [7.0, 7.3]]))
    assert np.concatenate([*excerpts.blocks(10)]).tolist() == [*range(5, 25), 28, 29, 70, 71, 72]
    assert excerpts.in_whole(np.array([[0, 1], [2.15, 2.4]])) == pytest.approx(
        np.array([[0.5, 1.5], [7, 7.2]])
    )
