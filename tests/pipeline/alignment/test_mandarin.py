"""The packaged Mandarin aligner, and choosing a model by the text's script and the sound."""

from pathlib import Path

import numpy as np
import pytest

import latticework as lw
from latticework.io.audio import read_audio
from latticework.phones.g2p import spell
from latticework.pipeline import ALIGNMENT_MODEL, TRANSCRIPTION_MODEL
from latticework.pipeline.alignment.languages import MANDARIN, candidates, mandarin

AUDIO = Path(__file__).parents[2] / "mandarin.opus"  # our own sentence, spoken by eSpeak NG
TEXT = "银行在河的北边，我们下午三点出发。"
# The voice misreads 行, and there the sound decides.
PINYIN = "yin2 xing2 zai4 he2 de5 bei3 bian1 wo3 men5 xia4 wu3 san1 dian3 chu1 fa1"


def syllables(transcript):
    return " ".join("".join(phone.phone for phone in word.phones) for word in transcript.words)


def test_the_model_is_small():
    assert sum(file.stat().st_size for file in Path(MANDARIN).iterdir()) < 8e6


def test_pinyin_is_standard_and_older_models_keep_theirs():
    assert [spell(each, {"zh", "y", "l", "d", "ou3", "ü4", "ui4"}) for each in "有绿对"] == [
        ("y", "ou3"),
        ("l", "ü4"),
        ("d", "ui4"),
    ]
    assert spell("有", {"zh", "y", "iou1", "iou3"}) == ("y", "iou3")


@pytest.mark.parametrize(
    ("text", "models"),
    [
        ("The keeper waited.", [ALIGNMENT_MODEL]),
        ("He wrote 灯塔 on the door of the tower.", [ALIGNMENT_MODEL]),
        ("我用 Wi-Fi 上网。", [MANDARIN, TRANSCRIPTION_MODEL]),
        ("她点亮了灯。\nShe lit the lamp.", [MANDARIN, ALIGNMENT_MODEL, TRANSCRIPTION_MODEL]),
        ("灯台に火をともした。", [TRANSCRIPTION_MODEL]),
    ],
)
def test_the_script_suggests_models(text, models):
    assert [name for name, _ in candidates(text, None)] == models


def test_a_phrase_gives_the_reading_in_either_script():
    readings = mandarin().phone_aligner.pronouncer.readings
    assert readings("去银行") == readings("去銀行") == [None, "+yin2", "+hang2"]
    assert readings("愛好") == ["+ai4", "+hao4"] and readings("很好") == [None, None]


@pytest.mark.slow
@pytest.mark.parametrize("text", [TEXT, "銀行在河的北邊，我們下午3點出發。"])
def test_characters_get_times_and_pinyin_with_no_option(text):
    found = lw.align(AUDIO, text)
    assert found.text == text == "".join(word.word for word in found.words) and not found.gaps
    assert {word.status for word in found.words} == {"aligned"} and syllables(found) == PINYIN
    assert [found.words[index].start for index in (0, 7)] == pytest.approx([0.35, 2.64], abs=0.1)


@pytest.mark.slow
def test_an_english_word_is_estimated_and_a_sentence_that_was_not_said_is_unspoken():
    words = lw.align(AUDIO, TEXT.replace("下午", " afternoon ") + "谁也没有看见那艘船。").words
    assert [word.status for word in words] == ["aligned"] * 9 + ["estimated"] + ["aligned"] * 4 + [
        "unspoken"
    ] * 9
    assert (words[9].start, words[9].end) == pytest.approx((3.15, 3.72), abs=0.15)


@pytest.mark.slow
def test_a_quieter_voice_after_a_noise_is_timed_as_it_is_alone():
    clip, rng = read_audio(AUDIO, 16000), np.random.default_rng(0)
    noise = np.convolve(rng.normal(0, 0.01, 48000), np.ones(8), "same") * np.hanning(48000)
    first = np.concatenate([clip, np.zeros(8000), noise])
    words = lw.align(np.append(first, 0.05 * np.diff(clip)), TEXT * 2, sample_rate=16000).words
    assert [word.status for word in words] == ["aligned"] * 30
    for index in (0, 7, 14):
        assert words[15 + index].start - len(first) / 16000 == pytest.approx(words[index].start, abs=0.1)


@pytest.mark.slow
def test_the_sound_decides_which_lines_of_subtitles_are_spoken(example):
    subtitles = f"1\n00:00:00,000 --> 00:00:05,000\n{TEXT}\nThe keeper climbed the stairs before dark.\n"
    for audio, spoken in (AUDIO, "银"), (example.samples[:44000], "The"):
        rate = None if audio is AUDIO else 16000
        words = lw.align(audio, subtitles, sample_rate=rate, second_model="none").words
        assert {word.word for word in words if word.status == "aligned"} & {"银", "The"} == {spoken}
