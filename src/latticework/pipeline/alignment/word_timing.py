"""From the spikes of the words that were spoken to their times."""

from collections.abc import Iterator

import numpy as np

from latticework.pipeline.alignment.evidence import runs_of
from latticework.pipeline.alignment.matching import Match
from latticework.pipeline.alignment.spelling import Script
from latticework.pipeline.word_timing import in_order, sound_spans
from latticework.transcript import Emissions


def time_words(match: Match, script: Script, emissions: Emissions) -> tuple[np.ndarray, np.ndarray]:
    """The spans in seconds of the words [W, 2], NaN if unspoken, and of the gaps [G, 2]. None overlap."""
    spikes = np.vstack([match.words["spikes"], match.gaps["spikes"]])
    timed = np.flatnonzero(match.is_timed)
    spikes[timed] = np.maximum.accumulate(spikes[timed])
    # Gaps take their turn among the words, so that no word reaches into one.
    turns = spikes[:, 0].copy()
    spans = np.full_like(spikes, np.nan)
    order = _by_turn(turns)
    spans[order] = sound_spans(spikes[order], emissions)
    words = np.flatnonzero(match.is_timed | ~script.is_aside)
    for marks, host, edge in _hosts(script.is_mark[words], script.breaks[words]):
        spans[words[marks]], turns[words[marks]] = spans[words[host], edge], turns[words[host]]
    order = _by_turn(turns)
    spans[order] = in_order(spans[order], emissions.duration)
    return spans[: len(script)], spans[len(script) :]


def _by_turn(turns: np.ndarray) -> np.ndarray:
    return np.argsort(turns, kind="stable")[: np.count_nonzero(~np.isnan(turns))]


def _hosts(is_mark: np.ndarray, breaks: np.ndarray) -> Iterator[tuple[slice, int, int]]:
    """Words that make no sound, with the word that they cling to and its edge: 0 its start, 1 its end."""
    for start, stop in runs_of(is_mark):
        if start == 0 or stop == len(is_mark):
            cut = stop if start else start
        else:
            cut = stop - int(breaks[start - 1 : stop][::-1].argmax())
        if start < cut:
            yield slice(start, cut), start - 1, 1
        if cut < stop < len(is_mark):
            yield slice(cut, stop), stop, 0
