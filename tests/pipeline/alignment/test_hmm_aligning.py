"""`align` with an HMM model, on the toy language."""

import json
from itertools import pairwise

import numpy as np
import pytest
from media import write_audio
from praatio import textgrid
from toy_speech import sentence, speak

import latticework as lw

RATE = 16000


def spans(items):
    return np.array([(item.start, item.end) for item in items], float)


def check_phones(transcript):
    for word in transcript.words:
        if word.phones:
            assert (word.phones[0].start, word.phones[-1].end) == (word.start, word.end)
            assert all(one.start < one.end == other.start for one, other in pairwise(word.phones))
        assert word.phones or word.status != "aligned"


def test_a_text_as_people_write_it(toy_folder):
    said = ["oak", "bike", "deck", "idea", "bad", "kid", "code", "aid", "dab"]
    samples, times = speak(said, np.random.default_rng(0), 1.03)
    text = "“Oak-bike,” $2 — IDEA?\n\nBäd (kid) code… 9 4"
    result = lw.align(np.pad(samples, 3 * RATE), text, toy_folder, RATE)
    assert result.text == text and [word.word for word in result.words] == text.split() and not result.gaps
    assert [word.word for word in result.words if word.status == "estimated"] == ["$2", "—", "9", "4"]
    check_phones(result)
    assert ["".join(phone.phone for phone in word.phones) for word in result.words[:7]] == (
        ["oakbike", "spn", "", "idea", "bad", "kid", "code"]
    )
    expected = 3 + np.array([(times[0][0], times[1][1]), *times[2:]])
    found = spans(word for word in result.words if word.word != "—")
    assert np.abs(found - expected)[:6].max() < 0.07
    assert np.abs(found[[6, 7], [0, 1]] - expected[[6, 7], [0, 1]]).max() < 0.05


def test_a_long_recording_with_silence_and_both_kinds_of_mismatch(toy_folder):
    rng, parts, lines, times = np.random.default_rng(1), [], [], []
    for number in range(24):
        words = sentence(rng, 12)
        samples, own = speak(words, rng, 0.95 if number < 12 else 1.05)
        times.append(np.add(own, sum(map(len, parts)) / RATE))
        parts += [samples, np.zeros(90 * RATE * (number == 11))]
        lines.append(" ".join(words) + ".")
    unread = " ".join(sentence(rng, 12)) + "."
    result = lw.align(
        np.concatenate(parts), "\n".join([*lines[:5], *lines[6:18], unread, *lines[18:]]), toy_folder, RATE
    )
    check_phones(result)
    found = spans(result.words).reshape(24, 12, 2)
    assert {word.status for word in result.words[17 * 12 : 18 * 12]} == {"unspoken"}
    errors = np.abs(np.delete(found, 17, axis=0) - np.delete(times, 5, axis=0))
    assert errors.mean() < 0.02 and np.quantile(errors, 0.98) < 0.05
    assert np.abs(spans(result.gaps) - [(times[5][0, 0], times[5][-1, 1])]).max() < 0.05


def test_speech_that_is_in_none_of_the_words_is_a_gap_of_phones(toy_folder):
    samples, times = speak(
        ["bad", "dab", "bad", "cice", "coke", "ceco", "dab", "bad"], np.random.default_rng(2)
    )
    result = lw.align(samples, "bad dab bad. dab bad", toy_folder, RATE)
    assert np.abs(spans(result.words) - [*times[:3], *times[6:]]).max() < 0.05
    assert [gap.text.replace(" ", "") for gap in result.gaps] == ["cicecokececo"]


def test_a_text_is_forced_through_noise(toy_folder):
    rng = np.random.default_rng(5)
    words = sentence(rng, 30)
    samples, times = speak(words, rng)
    start, end = (round(times[word][0] * RATE) for word in (12, 18))
    samples[start:end] += rng.normal(0, 4 * samples.std(), end - start)
    result = lw.align(samples, " ".join(words), toy_folder, RATE)
    assert np.abs(spans(result.words) - times).max() < 1


def test_labels_name_the_speakers(toy_folder):
    samples, _ = speak(["bad", "dab", "kid", "code"], np.random.default_rng(6))
    result = lw.align(samples, "ANN: Bad dab.\nBO: Kid code.", toy_folder, RATE)
    assert [word.speaker for word in result.words if word.phones] == ["ANN", "ANN", "BO", "BO"]


def test_phones_are_in_the_json_and_the_textgrid(toy_folder, cli, tmp_path):
    audio = write_audio(tmp_path / "clip.wav", speak(["oak", "die"], np.random.default_rng(3))[0], RATE)
    text = tmp_path / "words.txt"
    text.write_text("Oak, die!")
    words = json.loads(cli("align", audio, text, "--model", toy_folder).out)["words"]
    phones = [tuple(phone.values()) for word in words for phone in word["phones"]]
    assert [phone[0] for phone in phones] == list("oakdie")
    assert cli("align", audio, text, "--model", toy_folder, "-o", tmp_path / "out.TextGrid").status == 0
    grid = textgrid.openTextgrid(str(tmp_path / "out.TextGrid"), includeEmptyIntervals=False)
    assert grid.tierNames == ("words", "phones")
    assert [(label, start, end) for start, end, label in grid.getTier("phones").entries] == phones
    assert "phones" not in cli("transcribe", audio, "--model", toy_folder, "--format", "json").out


@pytest.mark.parametrize(
    ("audio", "text", "message"),
    [
        ("speech", "cice coke ceco kick cook ice coco", "does not match"),
        ("speech", "今天天气很好", "Chinese script"),
        ("speech", " … ", "empty"),
        ("silence", "oak", "silent"),
        ("nothing", "oak", "silent"),
    ],
)
def test_what_cannot_be_aligned_is_refused(toy_folder, audio, text, message):
    speech = speak(["bad", "dab", "ba", "bad", "dab", "ba", "dab"], np.random.default_rng(4))[0]
    samples = {"speech": speech, "silence": np.zeros(RATE), "nothing": np.zeros(0)}[audio]
    with pytest.raises(lw.LatticeworkError, match=message):
        lw.align(samples, text, toy_folder, RATE)


def test_a_lexicon_adds_to_the_models_own(toy_folder):
    samples, _ = speak(["oak", "bike", "deck"], np.random.default_rng(0))
    result = lw.align(samples, "oak cycle deck", toy_folder, RATE, lexicon=lw.Lexicon({"Cycle": "b i k e"}))
    assert ["".join(phone.phone for phone in word.phones) for word in result.words] == ["oak", "bike", "deck"]
