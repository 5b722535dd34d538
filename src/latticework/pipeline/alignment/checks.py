"""Input that cannot be aligned, and what to say about it."""

import os
import textwrap
from pathlib import Path

import numpy as np

from latticework._runtime.files import StrPath, read_text
from latticework._runtime.memory import require_memory
from latticework.errors import LatticeworkError, MismatchError
from latticework.io.formats.textgrid import encoding_of
from latticework.pipeline.alignment.confusion_network import ConfusionNetwork
from latticework.pipeline.alignment.evidence import CLEAR, FASTEST
from latticework.pipeline.alignment.matching import Match, Stretches, match_text
from latticework.pipeline.alignment.spelling import Script

LONGEST_TEXT = 10_000_000
"""Characters, or some 170 hours of speech."""

_BYTES_A_CHARACTER = 150
_LONGEST_FILE = 5 * LONGEST_TEXT  # subtitles and JSON are mostly times and markup
_TEXT_SUFFIXES = (".txt", ".lab", ".md", ".srt", ".vtt", ".ass", ".lrc", ".sbv", ".json", ".textgrid")
_SILENCE = -90  # dB; the dither of 16-bit audio
_SPEECH_SWING = 10  # dB from the quietest to the loudest of any word
_SHORTEST_WORD, _LONGEST_WORD = 0.1, 2.0  # seconds, as a clip of its own

# Counts of letters are in Latin ones.
_ENOUGH_TO_JUDGE = 12  # a word or two can be misheard entirely
_BEYOND_CHANCE = 200  # two different texts do not share this many
_CHANCE_EVIDENCE, _CHANCE_EVIDENCE_IN_NOISE = 0.23, 0.38  # the share of its letters that any text may find
_PHRASE = 6  # words; an HMM's search favours the trigrams of the text, so a decoy must keep most
_DECOY_MARGIN = 4.0  # nats, times the root of the count of letters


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


def read_alignment_text(path: StrPath, encoding: str = "utf-8") -> str:
    """A file that is far too long is refused before it is in memory."""
    if Path(path).suffix.lower() == ".textgrid":
        encoding = encoding_of(Path(path), encoding)
    return read_text(path, encoding, limit=_LONGEST_FILE).strip()


def check_text(text: str) -> None:
    if len(text) > LONGEST_TEXT:
        raise LatticeworkError(
            f"the text has {len(text):,} characters, and at most {LONGEST_TEXT:,} can be aligned; "
            "give only the part that was recorded"
        )
    require_memory(_BYTES_A_CHARACTER * len(text), "aligning this text")
    if not any(map(str.isalnum, text)):
        raise LatticeworkError("the text is empty" + " but for punctuation" * bool(text.strip()))


def _is_one_word(heard: ConfusionNetwork, script: Script) -> bool:
    """Whether text and speech are both a word or two, which a model can mishear entirely, or miss."""
    loudness = heard.emissions.loudness
    sounds_like_a_word = _SHORTEST_WORD <= heard.emissions.duration <= _LONGEST_WORD and loudness.max() > max(
        loudness.min() + _SPEECH_SWING, _SILENCE
    )
    letters = max(script.least.sum(), len(heard.said) * script.weight)
    return letters < _ENOUGH_TO_JUDGE and bool(len(heard.said) or sounds_like_a_word)


def check_sound(heard: ConfusionNetwork) -> None:
    if heard.emissions.loudness.max(initial=-np.inf) < _SILENCE:
        raise MismatchError("the audio is silent")


def check_fit(script: Script, duration: float) -> None:
    """Refuse a text that is to be trusted and that nobody could have said in the time."""
    if (needed := FASTEST * script.least.sum()) > duration:
        raise MismatchError(
            f"the text cannot fit in the audio: it takes at least {needed:.1f} s to say, "
            f"and the audio lasts {duration:.1f} s; without --trust-text, the part that was read is found"
        )


def agrees(match: Match, heard: ConfusionNetwork, script: Script) -> bool:
    """Whether the text is this recording's. A chapter agrees with its book: the shorter is the measure."""
    if _is_one_word(heard, script):
        return True
    words, weight = match.words[match.is_timed], script.weight
    possible = min(len(heard.said), script.literal.sum())
    written = words["letters"].sum()
    shared = min(written, words["heard_letters"].sum())
    is_chance = shared < possible / (2 if shared * weight < _BEYOND_CHANCE else 10)
    is_clear = is_heard_well(heard)
    chance = _CHANCE_EVIDENCE if is_clear else _CHANCE_EVIDENCE_IN_NOISE
    is_faint = words["evidence"].sum() * weight < chance * written
    if len(words) and (possible * weight < _ENOUGH_TO_JUDGE or not (is_chance or is_faint)):
        return True
    return not is_clear and _margin(heard, script) > _DECOY_MARGIN


def is_heard_well(heard: ConfusionNetwork) -> bool:
    return bool(heard.clarity(np.array([[0, np.inf]]))[0] >= CLEAR)


def _margin(heard: ConfusionNetwork, script: Script) -> float:
    """How much better the text fits than its phrases in reverse order, when both are forced through.

    Noise raises the cost of the two alike, so this tells a text that is heard badly from a wrong one.
    """
    duration, letters = heard.emissions.duration, script.least.sum()
    if not letters or FASTEST * letters > duration:
        return 0.0
    whole = Stretches(np.array([0]), np.array([len(script)]), np.array([[0, duration]]))
    phrases = np.arange(len(script)) // np.clip(len(script) // _PHRASE, 1, _PHRASE)
    decoy = script.take(np.argsort(-phrases, kind="stable"))
    return (match_text(heard, decoy, whole).cost - match_text(heard, script, whole).cost) / np.sqrt(letters)


def refusal(heard: ConfusionNetwork) -> MismatchError:
    """Why a text that does not agree with the recording is refused."""
    advice = "" if is_heard_well(heard) else "; if the text is right, use --trust-text"
    if not len(heard.said):
        return MismatchError(
            f"the model hears no speech in the audio, which is silent, noise or too short{advice}"
        )
    opening = textwrap.shorten(heard.text(0, heard.said[:200][-1] + 1), 60, placeholder=" ...")
    return MismatchError(
        f'the text does not match the recording, in which the model hears "{opening}"{advice}'
    )
