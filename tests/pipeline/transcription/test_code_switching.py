"""A recording that changes to a language that its model lacks."""

from dataclasses import replace

import numpy as np
import pytest
from tone_model import RATE, TOKENS, ToneModel, say

import latticework as lw
from latticework.io.audio import Samples
from latticework.models.protocol import Written
from latticework.pipeline.transcription import foreign
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.streaming import stream
from latticework.pipeline.transcription.transcriber import Transcriber
from latticework.transcript import FrameWord

OPENING = say("the keeper climbed the stairs")
SECONDS = len(OPENING) / RATE
GUESS = TOKENS.index("q")


class EnglishOnly(ToneModel):
    name, languages = "tones", ("en",)

    def _log_probs(self, frames):
        """It is never sure of a "q"."""
        log_probs = super()._log_probs(frames)
        log_probs[log_probs[:, GUESS] == 0, GUESS : GUESS + 3] = np.log([0.4, 0.3, 0.3])
        return log_probs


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

    glance = identify

    def write(self, clip, language):
        return Written([FrameWord("안녕", 2, len(clip) // self.stride - 2, 0.9)], language, 1.0)


def murmur(seconds, level=0.15):
    """Four syllables a second, at a pitch that is no letter."""
    times = np.arange(round(seconds * RATE)) / RATE
    return (level * np.sin(2 * np.pi * 2000 * times) * (times * 4 % 1 < 0.4)).astype(np.float32)


def with_guesses(count):
    """Three seconds of murmur for each, and a word that has one sure letter."""
    return np.concatenate([murmur(1.5), say("qxq"), murmur(1.5)] * count)


def finals_of(*sounds, **options):
    live = stream(EnglishOnly(), sample_rate=RATE, keep_up=False, **options)
    return [final.text for final in live.advance(np.concatenate(sounds)) + live.finish()]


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
    assert len(transcribe(with_guesses(1), None).words) == 7
    assert "at 0:03 sounds like Korean" in caplog.text
    with pytest.raises(lw.LatticeworkError, match=r"at 0:03 sounds like Korean.*--language ko"):
        transcribe(murmur(12), None)


@pytest.mark.parametrize(
    "sound", [with_guesses(1), with_guesses(9), murmur(30)], ids=["short", "long", "mute"]
)
def test_live_audio_leaves_the_other_language_out_and_goes_on(identifier, caplog, sound):
    finals = finals_of(say("hello there"), sound, say("qq good qq night"), sound, say("yes"), sound)
    assert finals == ["hello there", "qq good qq night", "yes"]
    assert caplog.text.count("sounds like Korean") == 3 and "at 0:01 " in caplog.text


def test_live_audio_keeps_its_guesses_at_a_known_language(identifier):
    assert finals_of(OPENING, with_guesses(1), language="en")[1:] == ["qxq"] and not identifier.asked
    identifier.code = "en"
    assert finals_of(OPENING, with_guesses(1))[1:] == ["qxq"]


def test_an_excerpt_settles_that_unclear_speech_is_in_a_known_language(identifier):
    heard = []
    identifier.glance = lambda clip: heard.append(len(clip)) or {"en": 0.8, "ko": 0.2}
    assert len(transcribe(murmur(15), None).words) == 7 and heard == [4 * RATE]
    assert not identifier.asked
