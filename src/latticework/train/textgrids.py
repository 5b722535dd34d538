"""TextGrids as the transcripts of a training corpus, the way that the Montreal Forced Aligner takes them."""

from dataclasses import replace

from latticework.errors import FileError
from latticework.io.audio import Recording
from latticework.io.corpus import Utterance
from latticework.io.formats.textgrid import Interval, Tier, speech_tiers

_SUFFIXES = (".TextGrid", ".textgrid")
_SENTENCE_GAP = 0.5  # seconds between two words


def split_by_textgrid(whole: Utterance) -> list[Utterance]:
    """If a recording has no text but a TextGrid beside it, the utterances that this marks; else itself."""
    if whole.text is not None or whole.text_file or whole.fault or whole.audio != Recording(whole.audio.path):
        return [whole]
    grid = next((path for path in map(whole.audio.path.with_suffix, _SUFFIXES) if path.is_file()), None)
    if grid is None:
        return [whole]
    try:
        tiers = speech_tiers(grid)
    except FileError as error:
        return [replace(whole, fault=error)]
    parts = [
        Utterance(
            f"{tier.name}, {start:g} to {end:g} s",
            replace(whole.audio, start=max(start, 0), end=end),
            f"{whole.speaker}/{tier.name}",
            text,
        )
        for tier in tiers
        for start, end, text in (_sentences(tier) if tier.has_words else tier.intervals)
        if end > 0
    ]
    return parts or [replace(whole, fault=FileError(grid, "no interval in it has a text"))]


def _sentences(tier: Tier) -> list[Interval]:
    """Words are joined across short pauses, and each end takes in some of the silence there."""
    joined: list[Interval] = []
    for start, end, words in tier.intervals:
        start, end = start - _SENTENCE_GAP / 2, min(end + _SENTENCE_GAP / 2, tier.end)
        if joined and start < joined[-1][1]:
            start, _, earlier = joined.pop()
            words = f"{earlier} {words}"
        joined.append((start, end, words))
    return joined
