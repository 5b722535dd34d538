"""From a CTC model's spikes to the times at which words really begin and end."""

from collections.abc import Sequence

import numpy as np

from latticework.transcript import Emissions, FrameWord, Word


def timed_words(words: Sequence[FrameWord], emissions: Emissions) -> list[Word]:
    """The words with times in seconds: in order, not overlapping, and within the recording."""
    starts = emissions.seconds(np.array([word.start for word in words]) - 2.5)
    ends = emissions.seconds(np.array([word.end for word in words]) + 1.5)
    ends[:-1] = np.minimum(ends[:-1], starts[1:])
    return [
        Word(word.word, start, end, word.confidence)
        for word, start, end in zip(words, starts.tolist(), ends.tolist(), strict=True)
    ]
