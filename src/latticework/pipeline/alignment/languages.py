"""Which default model aligns a text that has Chinese characters. The script suggests, and the sound decides.

Subtitles may be in two languages, of which either is the spoken one, and Japanese may have no kana at all.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from latticework import models
from latticework.errors import LatticeworkError
from latticework.io.formats import parse_text
from latticework.models.protocol import AcousticModel
from latticework.pipeline import ALIGNMENT_MODEL, TRANSCRIPTION_MODEL
from latticework.pipeline.alignment.summary import mean_confidence, share_of_speech
from latticework.text import is_han, is_unspaced
from latticework.text.chinese import is_chinese
from latticework.text.tags import check_tag, code_of
from latticework.transcript import Transcript

MANDARIN = str(Path(models.__file__).parent / "packaged" / "mandarin")

_MODELS = {"zh": MANDARIN, "ja": TRANSCRIPTION_MODEL}
_SOME_LINES = 0.2  # of all
_CONVINCING = 0.7  # the share of the words in a model's script that it must be sure of
_PLAUSIBLE = 0.4

Candidate = tuple[str, str | None]
"""A model's name, and the language."""


@functools.cache
def mandarin() -> AcousticModel:
    from latticework.models.gmm_hmm.folder import load_gmm_system
    from latticework.pipeline.alignment.recognition import listener

    return listener(load_gmm_system(Path(MANDARIN)))


def candidates(text: str, language: str | None) -> list[Candidate]:
    """The likeliest first."""
    if language:
        check_tag(language)
        return [(_MODELS.get(code_of(language), ALIGNMENT_MODEL), language)]
    if not is_unspaced(text):
        return [(ALIGNMENT_MODEL, None)]
    lines = Counter(_script(line) for line in parse_text(text)[0].splitlines() if any(map(str.isalpha, line)))
    found = [script for script, count in lines.items() if count >= _SOME_LINES * lines.total()] or [None]
    tags = [tag for tag in ("zh", None, "ja") if tag in found or (tag == "ja" and "zh" in found)]
    return [(_MODELS.get(tag or "", ALIGNMENT_MODEL), tag) for tag in tags]


def _script(line: str) -> str | None:
    syllables = [character for character in line if character.isalpha() and is_unspaced(character)]
    if len(syllables) <= len(
        re.findall(r"[^\W\d]+", line.translate(dict.fromkeys(map(ord, syllables), " ")))
    ):
        return None
    return "zh" if is_chinese(line) else "ja"


def best_heard(choices: Sequence[Candidate], align: Callable[[Candidate], Transcript]) -> Transcript:
    """The first alignment that convinces, or else the best. If none is plausible, the first one's outcome."""
    try:
        first: Transcript | LatticeworkError = align(choices[0])
    except LatticeworkError as error:
        first = error
    best, support = first, 0.0 if isinstance(first, LatticeworkError) else _support(first, choices[0][1])
    for choice in choices[1:]:
        if support < _CONVINCING:
            with suppress(LatticeworkError):
                if (found := _support(other := align(choice), choice[1])) > max(support, _PLAUSIBLE):
                    best, support = other, found
    if isinstance(best, LatticeworkError):
        raise best
    return best


def _support(transcript: Transcript, language: str | None) -> float:
    """The mean confidence of the words that were found, in as far as they account for the speech."""
    own = [
        word for word in transcript.words if word.start is not None and is_han(word.word) == bool(language)
    ]
    return mean_confidence(own) * share_of_speech(own, transcript.gaps)
