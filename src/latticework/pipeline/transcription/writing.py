"""Transcribing with a model that writes whole texts, as Whisper does, and keeping what the sound supports.

Such a model invents text for noise, and skips sentences. So it must be sure that it hears the language, and
sound that its words leave out is given to it again, alone.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from latticework._runtime.threads import core_count, map_ahead
from latticework.errors import LatticeworkError
from latticework.io.audio import Samples, loudness
from latticework.io.audio.vad import sounding_frames
from latticework.models.protocol import AcousticModel
from latticework.pipeline.word_timing import later, one_after_another, timed_words
from latticework.text import is_unspaced, join_words
from latticework.text.tags import code_of
from latticework.transcript import LOUDNESS_RATE, Emissions, Transcript, Word

_SURE = 0.5  # that the language is spoken
_CONFIDENT = 0.6  # the words' mean confidence that makes up for a doubtful language
_AROUND, _SHORTEST = 0.2, 0.6  # seconds: beside a word, and of sound that may be a skipped phrase
_ABOVE_FLOOR = 15  # dB


def write_transcript(
    name: str, chunks: Iterable[Emissions], model: AcousticModel, language: str | None
) -> Transcript:
    """With no `language`, that of the first speech is taken for all of it."""

    def hear(chunk: Emissions) -> tuple[list[Word], str | None, float]:
        assert chunk.sound is not None, "chunks come from a model, with their sound"
        return *write_clip(chunk.sound, model, language), chunk.duration

    words, duration, chunks = list[Word](), 0.0, iter(chunks)
    first = list(itertools.islice(chunks, 2))
    rest = itertools.chain(first, chunks)

    def results() -> Iterator[tuple[list[Word], str | None, float]]:
        while not (language and len(first) > 1) and (chunk := next(rest, None)):
            yield hear(chunk)  # with all cores
        yield from map_ahead(hear, rest, 2 * core_count())

    for found, spoken, seconds in results():
        words += [later(word, duration) for word in found]
        language, duration = language or spoken, duration + seconds
    words = one_after_another(words, duration)
    return Transcript(name, duration, join_words(word.word for word in words), tuple(words))


def write_clip(
    clip: np.ndarray, model: AcousticModel, language: str | None, is_skipped: bool = False
) -> tuple[list[Word], str | None]:
    """The words of a clip, and their language if there are any."""
    assert model.writer
    rate = model.sample_rate
    if len(clip) < _AROUND * rate or not sounding_frames(clip, rate, model.stride).any():
        return [], None
    found, language, chance = model.writer.write(clip, language)
    is_confident = bool(found) and np.mean([word.confidence for word in found]) > _CONFIDENT
    if not found or (chance < _SURE and (is_skipped or not is_confident)):
        return [], None
    levels = loudness(clip, rate)
    words = timed_words(found, Emissions(np.empty((0, 0)), levels, len(clip), model.stride, rate))
    if code_of(language) == "zh":
        words = _in_mandarin(words, Samples(clip, rate))

    edges = [
        -_AROUND,
        *(time for word in words for time in (word.start, word.end)),
        len(clip) / rate + _AROUND,
    ]
    for start, end in np.array(edges).reshape(-1, 2) + np.array([_AROUND, -_AROUND]):
        between = levels[round(start * LOUDNESS_RATE) : max(round(end * LOUDNESS_RATE), 0)]
        floor = np.percentile(between[between > -100], 5) if (between > -100).any() else 0
        if (between > floor + _ABOVE_FLOOR).sum() > _SHORTEST * LOUDNESS_RATE:
            skipped, _ = write_clip(clip[round(start * rate) : round(end * rate)], model, language, True)
            words += [later(word, start) for word in skipped]
    return sorted(words, key=lambda word: word.start or 0), language


def _in_mandarin(words: list[Word], sound: Samples) -> list[Word]:
    """With the times of the Mandarin aligner, where it finds them. They end in a stop if in no other mark."""
    from latticework.pipeline.alignment import align_chunks
    from latticework.pipeline.alignment.languages import mandarin

    if words[-1].word[-1].isalnum() and is_unspaced(words[-1].word):
        words[-1] = replace(words[-1], word=words[-1].word + "。")
    text = join_words(word.word for word in words)
    with suppress(LatticeworkError):  # in much noise it hears less than the writer does
        timed = align_chunks("", mandarin().emission_chunks(sound), text, mandarin(), language="zh").words
        if [word.word for word in timed] == [word.word for word in words]:
            return [
                old if new.start is None else replace(old, start=new.start, end=new.end)
                for old, new in zip(words, timed, strict=True)
            ]
    return words
