"""A recording that changes to a language that its model lacks."""

from dataclasses import replace

import numpy as np
import pytest
from tone_model import RATE, ToneModel, say

import latticework as lw
from latticework.io.audio import Samples
from latticework.models.protocol import Written
from latticework.pipeline.transcription import foreign
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.transcriber import Transcriber
from latticework.transcript import FrameWord

OPENING = say("the keeper climbed the stairs")
SECONDS = len(OPENING) / RATE


class EnglishOnly(ToneModel):
    name, languages = "tones", ("en",)


class Polyglot(ToneModel):
    """Hears one language in everything, and writes one word over each clip."""

    name = "polyglot"

    def __init__(self, code):
        self.code, self.asked = code, 0

    @property
    def writer(self):
        return self

    def identify(self, clip):
        self.asked += 1
        return {self.code: 0.9}

    def write(self, clip, language):
        return Written([FrameWord("안녕", 2, len(clip) // self.stride - 2, 0.9)], language, 1.0)


def murmur(seconds, level=0.15):
    """Four syllables a second, at a pitch that is no letter."""
    times = np.arange(round(seconds * RATE)) / RATE
    return (level * np.sin(2 * np.pi * 2000 * times) * (times * 4 % 1 < 0.4)).astype(np.float32)


@pytest.fixture
def identifier(monkeypatch):
    monkeypatch.setattr(foreign, "identifier", lambda: found)
    return (found := Polyglot("ko"))


def transcribe(sound, writer):
    model = EnglishOnly()
    transcriber = Transcriber.load(TranscriptionOptions(model=model))
    samples = Samples(np.concatenate([OPENING, sound, say("good night")]), RATE)
    return replace(transcriber, other_writer=writer).transcript("talk", model.emission_chunks(samples))


@pytest.mark.parametrize("seconds", [3, 70])
def test_the_other_language_is_written_in_its_place(identifier, seconds):
    result = transcribe(murmur(seconds), lambda: Polyglot("ko"))
    written = result.words[5:-2]
    assert result.text == "the keeper climbed the stairs " + "안녕 " * len(written) + "good night"
    assert (written[0].start, written[-1].end) == pytest.approx((SECONDS, SECONDS + seconds), abs=0.4)
    assert sum(word.end - word.start for word in written) == pytest.approx(seconds, abs=1)


def test_the_larger_model_has_the_last_word_on_the_language(identifier):
    assert transcribe(murmur(3), lambda: Polyglot("en")).text == "the keeper climbed the stairs good night"


def test_pauses_and_voices_in_the_background_ask_nobody(identifier):
    assert len(transcribe(np.append(say(5), murmur(5, level=0.005)), None).words) == 7
    assert not identifier.asked


def test_with_nothing_to_write_it_a_phrase_is_reported_and_more_is_refused(identifier, caplog):
    assert len(transcribe(murmur(3), None).words) == 7
    assert "at 0:03 sounds like Korean" in caplog.text
    with pytest.raises(lw.LatticeworkError, match=r"at 0:03 sounds like Korean.*--language ko"):
        transcribe(murmur(12), None)
