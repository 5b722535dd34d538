"""Calls and interviews, made of two different stretches of one recording."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from latticework.io.audio import as_channels, read_audio
from latticework.pipeline.transcription.channels import transcribe_channels
from latticework.transcript import Transcript, Word

RATE, SECONDS, WORD = 16000, 12, 0.3
SPEECH = read_audio(Path(__file__).parents[3] / "examples" / "lighthouse.flac", RATE)
PITCHED = np.interp(np.arange(0, len(SPEECH), 0.7), np.arange(len(SPEECH)), SPEECH)


def call(second_starts):
    """Two voices of five seconds, each on its channel, and each one's words: the stretches that sound."""
    voices, said = np.zeros((2, SECONDS * RATE)), []
    for voice, sound, start, name in zip(voices, (SPEECH, PITCHED), (0, second_starts), "ab", strict=True):
        voice[start * RATE :][: 5 * RATE] = sound[RATE : 6 * RATE]
        levels = voice.reshape(-1, round(WORD * RATE)).std(axis=1)
        loud = np.flatnonzero(levels > levels.max() / 4)
        said.append([Word(f"{name}{step}", step * WORD, (step + 1) * WORD, 1.0) for step in loud])
    return voices, said


def leaking(voices, decibels=-15, delay=0.004, echo=0.0):
    rng = np.random.default_rng(0)
    tail = rng.normal(size=round(echo * RATE)) * np.logspace(0, -3, round(echo * RATE))
    response = np.r_[np.zeros(round(delay * RATE)), 1, tail / max(np.linalg.norm(tail), 1)]
    leaks = np.fft.irfft(np.fft.rfft(voices[::-1]) * np.fft.rfft(response, voices.shape[1]))
    return voices + leaks * 10 ** (decibels / 20) + rng.normal(0, 1e-4, voices.shape)


def merged(channels, heard):
    """`heard` holds each channel's words, or None where it must not be transcribed."""
    sources = as_channels(np.array(channels), RATE)
    words = dict(zip(map(id, sources), heard, strict=True))
    result = transcribe_channels(sources, lambda sound: Transcript("c", SECONDS, "", tuple(words[id(sound)])))
    assert (result.id, result.duration) == ("c", SECONDS)
    assert result.text.split() == [word.word for word in result.words]
    assert [word.start for word in result.words] == sorted(word.start for word in result.words)
    return sorted((word.speaker, word.word) for word in result.words)


def labelled(*said):
    return sorted((str(index), word.word) for index, words in enumerate(said, 1) for word in words)


@pytest.mark.parametrize(
    ("room", "gain"),
    [({}, 1), ({}, 0.05), ({}, 20), ({"decibels": -5}, 1), ({"echo": 0.3}, 1), ({"delay": 0.3}, 1)],
    ids=["plain", "second quiet", "second loud", "close", "room", "line echo"],
)
def test_a_voice_that_leaks_is_written_once(room, gain):
    voices, (a, b) = call(6)
    delay = room.get("delay", 0)
    late = [[replace(w, start=w.start + delay, end=w.end + delay) for w in words] for words in (a, b)]
    assert merged(leaking(voices, **room) * [[1], [gain]], [a + late[1], late[0] + b]) == labelled(a, b)


@pytest.mark.parametrize("start", [0, 2])
@pytest.mark.parametrize("decibels", [-200, -25])
def test_two_who_talk_at_once_are_both_written(start, decibels):
    voices, (a, b) = call(start)
    assert merged(leaking(voices, decibels), [a, b]) == labelled(a, b)


@pytest.mark.parametrize("side", [0, 1])
def test_a_leak_one_way_costs_no_word_where_both_talk(side):
    voices, (a, b) = call(3)
    voices[side] = leaking(voices, -15, echo=0.2)[side]
    ends = min(word.start for word in b), max(word.end for word in a)
    alone = (
        [word for word in b if word.start > ends[1] + 0.3],
        [word for word in a if word.end < ends[0] - 0.3],
    )
    heard = [a + alone[0], b] if side == 0 else [a, alone[1] + b]
    assert alone[side] and merged(voices, heard) == labelled(a, b)


def test_one_voice_belongs_to_its_louder_channel():
    voices, (_, b) = call(6)
    assert merged(leaking(voices * [[0], [1]], echo=0.2), [b, b]) == labelled([], b)


def test_copies_and_silence_are_not_transcribed():
    (voice, _), (a, _) = call(6)
    assert merged([voice], [a]) == labelled(a)
    assert merged([voice, voice, -voice], [a, None, None]) == labelled(a)
    assert merged([0 * voice, voice], [None, a]) == labelled([], a)
    assert merged([0 * voice, 0 * voice], [[], None]) == []


def test_mono_that_a_codec_changed_a_little_is_one_speaker():
    (voice, _), (a, _) = call(6)
    noises = np.random.default_rng(0).normal(0, voice.std() / 30, (2, len(voice)))
    assert merged(voice + noises, [a, a]) == labelled(a)


def test_three_microphones():
    voices, (a, b) = call(6)
    channels = np.array([[1, 0.2], [0.3, 0.25], [0.1, 1]]) @ voices
    assert merged(channels, [a + b] * 3) == labelled(a, [], b)
