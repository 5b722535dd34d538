"""TextGrids as the transcripts of a training corpus, the way that the Montreal Forced Aligner takes them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from praatio import textgrid
from praatio.utilities.constants import Interval
from praatio.utilities.errors import PraatioException

from latticework._runtime.files import blame
from latticework.errors import FileError
from latticework.io.audio import Recording
from latticework.io.corpus import Utterance

_SUFFIXES = (".TextGrid", ".textgrid")
_WORD_TIER = re.compile(r"(.*\W)?words?|ort(-mau)?", re.IGNORECASE)  # "ORT" is the name that MAUS gives it
_PAUSE_LABELS = ("sil", "sp", "<sil>", "<eps>", "<p:>")
_SENTENCE_GAP = 0.5  # seconds between two words


def split_by_textgrid(whole: Utterance) -> list[Utterance]:
    """If a recording has no text but a TextGrid beside it, the utterances that this marks; else itself."""
    if whole.text is not None or whole.text_file or whole.fault or whole.audio != Recording(whole.audio.path):
        return [whole]
    beside = [path for path in map(whole.audio.path.with_suffix, _SUFFIXES) if path.is_file()]
    if not beside:
        return [whole]
    try:
        parts = [
            Utterance(
                f"{tier}, {start:g} to {end:g} s",
                Recording(whole.audio.path, max(start, 0), end),
                f"{whole.speaker}/{tier}",
                text,
            )
            for tier, (start, end, text) in _said(beside[0])
            if end > 0
        ]
    except FileError as error:
        return [replace(whole, fault=error)]
    return parts or [replace(whole, fault=FileError(beside[0], "no interval in it has a text"))]


def _said(path: Path) -> Iterator[tuple[str, Interval]]:
    """Each tier is a speaker, and each interval an utterance. Beside tiers of words, no others count."""
    try:
        with blame(path):
            grid = textgrid.openTextgrid(str(path), False, "silence", duplicateNamesMode="rename")
    except PraatioException as error:
        raise FileError(path, f"it cannot be read as a TextGrid: {' '.join(str(error).split())}") from error
    except (ValueError, LookupError, AttributeError) as error:
        raise FileError(path, "it cannot be read as a TextGrid") from error
    tiers = [tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier)]
    of_words = [tier for tier in tiers if _WORD_TIER.fullmatch(tier.name)]
    for tier in of_words or [tier for tier in tiers if tier.name.lower() != "notes"]:
        yield from ((tier.name, each) for each in (_sentences(tier) if of_words else tier.entries))


def _sentences(tier: textgrid.IntervalTier) -> list[Interval]:
    """Words are joined across short pauses, and each end takes in some of the silence there."""
    joined: list[Interval] = []
    for start, end, word in (entry for entry in tier.entries if entry.label.lower() not in _PAUSE_LABELS):
        start, end = start - _SENTENCE_GAP / 2, min(end + _SENTENCE_GAP / 2, tier.maxTimestamp)
        if joined and start < joined[-1].end:
            start, word = joined[-1].start, f"{joined.pop().label} {word}"
        joined.append(Interval(start, end, word))
    return joined
