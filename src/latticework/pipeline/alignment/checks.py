"""Input that cannot be aligned, and what to say about it."""

import os
import textwrap

import numpy as np

from latticework.errors import LatticeworkError
from latticework.pipeline.alignment.confusion_network import Heard
from latticework.pipeline.alignment.matching import Match
from latticework.pipeline.alignment.spelling import Script

_TEXT_SUFFIXES = (".txt", ".lab", ".md", ".srt", ".vtt")
_SILENCE = -90  # dB; the dither of 16-bit audio
_SPEECH_SWING = 10  # dB from the quietest to the loudest of any word
_SHORTEST_WORD, _LONGEST_WORD = 0.1, 2.0  # seconds, as a clip of its own

# Counts of letters are in Latin ones.
_ENOUGH_TO_JUDGE = 12  # a word or two can be misheard entirely
_BEYOND_CHANCE = 200  # two different texts do not share this many
_CHANCE_EVIDENCE = 0.23  # the share of its letters that any text finds in unclear speech


def check_arguments(audio: object, text: object) -> None:
    """Refuse audio and text that changed places, and a file's name given as the text."""
    order = "the audio comes first, and then the text"
    if not isinstance(text, str | os.PathLike):
        raise LatticeworkError(
            f"the text is {type(text).__name__}, not a string; if the arguments are swapped, {order}"
        )
    # Unlike Path's methods, these take a string of any length.
    is_file = os.path.isfile(text)  # noqa: PTH113
    is_prose = isinstance(audio, str) and not os.path.exists(audio)  # noqa: PTH110
    if _is_text_name(audio) or (is_prose and is_file and not _is_text_name(text)):
        raise LatticeworkError(f"the arguments are swapped: {order}")
    if isinstance(text, str) and is_file and _is_text_name(text):
        raise LatticeworkError(f"the text is the name of a file; to read that file, pass Path({text!r})")


def _is_text_name(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(_TEXT_SUFFIXES)


def check_text(text: str) -> None:
    if not any(map(str.isalnum, text)):
        raise LatticeworkError("the text is empty" + " but for punctuation" * bool(text.strip()))


def is_missed_word(heard: Heard, script: Script) -> bool:
    """Whether a clip is about as long as its word or two, and sounds like speech, but no letter was heard."""
    loudness = heard.emissions.loudness
    return (
        not len(heard.said)
        and script.least.sum() * script.alphabet.weight < _ENOUGH_TO_JUDGE
        and _SHORTEST_WORD <= heard.emissions.duration <= _LONGEST_WORD
        and loudness.max() > max(loudness.min() + _SPEECH_SWING, _SILENCE)
    )


def check_speech(heard: Heard) -> None:
    if heard.emissions.loudness.max(initial=-np.inf) < _SILENCE:
        raise LatticeworkError("the audio is silent")
    if not len(heard.said):
        raise LatticeworkError("the model hears no speech in the audio, which is silent, noise or too short")


def check_agreement(match: Match, script: Script, heard: Heard) -> None:
    """Refuse the wrong text. A chapter agrees with its book, so the shorter side sets the measure."""
    weight = script.alphabet.weight
    possible = min(len(heard.said), script.literal.sum())
    written = script.literal[match.is_heard].sum()
    shared = min(written, match.heard_letters.sum())
    is_chance = shared < possible / (2 if shared * weight < _BEYOND_CHANCE else 10)
    is_faint = match.evidence.sum() * weight < _CHANCE_EVIDENCE * written
    if not match.is_heard.any() or (possible * weight >= _ENOUGH_TO_JUDGE and (is_chance or is_faint)):
        opening = textwrap.shorten(heard.text(0, 200), 60, placeholder=" ...")
        raise LatticeworkError(f'the text does not match the recording, in which the model hears "{opening}"')
