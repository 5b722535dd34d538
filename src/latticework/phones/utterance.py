"""All the ways to say one utterance, as a graph of phones in context."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticework.phones.phone_set import SILENCE
from latticework.phones.pronouncer import UNKNOWN, Variant

NO_WORD = -1


class UtteranceGraph(NamedTuple):
    """An acyclic graph of U units. A unit is a phone with the phones on both its sides.

    Units come after those that can precede them, which are consecutive. The graph holds for any
    tree, so training builds it once.

    Attributes:
        contexts: int32 [U, 3], the left, centre and right phone.
        words: int32 [U], the index of the word; `NO_WORD` for silence.
        variants: int32 [U], the index of the word's pronunciation.
        before: int32 [U, 2], the range of the units that can precede. Empty where a path can begin.
        reach: int32 [U], one past the last unit that can follow this one or an earlier one.
        entry: float32 [U], the log-probability of entering.
        exit: float32 [U], that of ending the utterance here; -inf for most.
    """

    contexts: np.ndarray
    words: np.ndarray
    variants: np.ndarray
    before: np.ndarray
    reach: np.ndarray
    entry: np.ndarray
    exit: np.ndarray


def utterance_graph(words: Sequence[Sequence[Variant]], silence_probability: float = 0.5) -> UtteranceGraph:
    """The words in order, each in any of its variants or, with none, as noise. Silence may come between."""
    nodes, sources, targets, scores = _phone_graph(words, silence_probability)
    # A unit is a pair of arcs that meet in a node. They are ordered by the arc that leaves.
    by_target = np.argsort(targets, kind="stable")
    low, high = (np.searchsorted(targets[by_target], sources, side) for side in ("left", "right"))
    ends = np.cumsum(high - low)
    leaving = np.repeat(np.arange(len(sources)), high - low)
    arriving = by_target[np.arange(len(leaving)) + (high - ends)[leaving]]

    phones, word_of, variant_of = nodes.T
    centres = sources[leaving]
    reach = np.zeros(len(sources), np.int32)
    np.maximum.at(reach, arriving, np.arange(1, len(leaving) + 1, dtype=np.int32))
    return UtteranceGraph(
        contexts=phones[np.stack([sources[arriving], centres, targets[leaving]], axis=1)],
        words=word_of[centres],
        variants=variant_of[centres],
        before=np.stack([ends - (high - low), ends], axis=1)[arriving].astype(np.int32),
        reach=np.maximum.accumulate(reach[leaving]),
        entry=scores[arriving],
        exit=np.where(targets[leaving] == len(nodes) - 1, scores[leaving], np.float32(-np.inf)),
    )


def _phone_graph(words: Sequence[Sequence[Variant]], silence_probability: float) -> tuple[np.ndarray, ...]:
    """Nodes of (phone, word, variant), then the sources, targets and scores of arcs, sorted by source.

    The first and the last node are the utterance's ends, and take no time.
    """
    silence = (SILENCE, NO_WORD, 0)
    pause, no_pause = math.log(silence_probability), math.log1p(-silence_probability)
    nodes, lasts = [silence], [0]
    arcs: list[tuple[int, int, float]] = []

    def allow_silence() -> list[tuple[int, float]]:
        """Returns the nodes that the next word can follow, with the score of doing so."""
        arcs.extend((last, len(nodes), pause) for last in lasts)
        nodes.append(silence)
        return [*((last, no_pause) for last in lasts), (len(nodes) - 1, 0.0)]

    for word, variants in enumerate(words):
        entries, lasts = allow_silence(), []
        for variant, (phones, score) in enumerate(variants or UNKNOWN):
            first = len(nodes)
            nodes += [(phone, word, variant) for phone in phones]
            arcs += [(source, first, entry + score) for source, entry in entries]
            arcs += [(node, node + 1, 0.0) for node in range(first, len(nodes) - 1)]
            lasts.append(len(nodes) - 1)
    entries = allow_silence()
    arcs += [(source, len(nodes), entry) for source, entry in entries]
    sources, targets, scores = np.array(sorted(arcs)).T
    return (
        np.array([*nodes, silence], np.int32),
        sources.astype(int),
        targets.astype(int),
        scores.astype("f4"),
    )
