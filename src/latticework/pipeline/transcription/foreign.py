"""Noticing speech in a language that the model does not know, before gibberish is written for it.

A network that hears such speech wavers between many tokens, or writes next to nothing. So does one that
hears a mumble. That costs nothing to measure, and only then is the smallest Whisper asked for the language.
"""

import logging
from collections.abc import Iterable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np

from latticework.errors import LatticeworkError
from latticework.io.audio import loudness
from latticework.models import WHISPER_TINY
from latticework.models.protocol import AcousticModel, Writer
from latticework.models.rescorer import load_judge
from latticework.text.tags import NAMES, described
from latticework.transcript import LOUDNESS_RATE, Emissions

_FEWEST_TOKENS = 5.0  # expected; it takes as many to raise a doubt
_ENOUGH_TOKENS = 20.0  # that were understood, after which the language is settled
_UNDERSTOOD = 0.7  # the best path's share of the expected tokens
_MARK = 1.4  # expected tokens; for noise it writes a lone full stop
_SENTENCE, _MUTE = 12, 5  # syllables, and how many of them for each token show that it writes too little
_SMOOTHING, _SWING = (10, 60), 3  # values of the loudness, and dB
_MOST_QUESTIONS = 3
_SECONDS = 12  # that Whisper hears
_EXCERPT, _SUSPECT = 4, 0.3  # seconds that it hears first, and the probability for which it hears all
FOREIGN = 0.85
"""The probability from which speech counts as being in another language."""


@runtime_checkable
class Identifier(Writer, Protocol):
    def glance(self, clip: np.ndarray) -> dict[str, float]:
        """A rough probability of each language."""


def identifier() -> Identifier:
    found = load_judge(WHISPER_TINY.name, device="cpu")
    assert isinstance(found, Identifier)
    return found


def in_known_language(chunks: Iterable[Emissions], model: AcousticModel) -> Iterator[Emissions]:
    """The same stretches, unless the first speech in them is in none of the model's languages."""
    understood, questions = 0.0, 0
    for chunk in chunks:
        if understood < _ENOUGH_TOKENS and questions < _MOST_QUESTIONS:
            scores, blank = chunk.log_probs, model.vocabulary.blank
            expected = -np.expm1(scores[:, blank])
            written = float(np.exp(scores.max(axis=1))[scores.argmax(axis=1) != blank].sum())
            wavers = written < _UNDERSTOOD * expected.sum()
            is_mute = expected.sum() > _MARK and syllables(chunk.loudness) > max(_SENTENCE, _MUTE * written)
            if is_mute or (wavers and expected.sum() >= _FEWEST_TOKENS):
                questions += 1
                _ask(_busiest(chunk, expected), model)
            elif not wavers:
                understood += written
        yield chunk


def syllables(levels: np.ndarray) -> int:
    """How often the loudness rises well above that of the moments around."""
    return 0 if len(levels) < LOUDNESS_RATE else int(np.count_nonzero(_swings(levels))) // 2


def _swings(levels: np.ndarray) -> np.ndarray:
    quick, slow = (np.convolve(levels, np.ones(size) / size, "same") for size in _SMOOTHING)
    return np.diff(quick > slow + _SWING)


def _excerpt(clip: np.ndarray, rate: int) -> np.ndarray:
    """The stretch with the most syllables."""
    if len(clip) <= (_EXCERPT + 1) * rate:
        return clip
    counts = np.convolve(_swings(loudness(clip, rate)), np.ones(_EXCERPT * LOUDNESS_RATE), "valid")
    return clip[counts.argmax() * rate // LOUDNESS_RATE :][: _EXCERPT * rate]


def _busiest(chunk: Emissions, expected: np.ndarray) -> np.ndarray:
    """The samples in which the most tokens are expected."""
    assert chunk.sound is not None, "chunks come from a model, with their sound"
    frames = min(_SECONDS * chunk.sample_rate // chunk.stride, len(expected))
    start = np.convolve(expected, np.ones(frames), "valid").argmax()
    return chunk.sound[start * chunk.stride : (start + frames) * chunk.stride]


def languages_in(clip: np.ndarray, model: AcousticModel) -> dict[str, float] | None:
    """The probability of each that the model lacks.

    None if Whisper cannot be had, for which unclear speech must not fail.
    """
    try:
        rough = lacking(identifier().glance(_excerpt(clip, model.sample_rate)), model)
        if max(rough.values(), default=0) < _SUSPECT:
            return rough
        return lacking(identifier().identify(clip), model)
    except LatticeworkError as error:
        logging.getLogger("latticework").warning(
            "The speech is unclear, or in a language that %s does not know. To tell which: %s",
            model.name,
            error,
        )
        return None


def lacking(chances: dict[str, float], model: AcousticModel) -> dict[str, float]:
    return {code: chance for code, chance in chances.items() if code not in (model.languages or ())}


def advice(code: str, model: AcousticModel) -> str:
    return (
        f"which {model.name} does not know; "
        f"give --language {described(code)}, or the language that it really is"
    )


def _ask(clip: np.ndarray, model: AcousticModel) -> None:
    for code, chance in (languages_in(clip, model) or {}).items():
        if chance > FOREIGN:
            raise LatticeworkError(f"the speech sounds like {NAMES.get(code, code)}, {advice(code, model)}")
