"""The graph decoder and its settings."""

import math
import os
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError
from latticework.graph.decoding import SPELLED, DecodingGraph
from latticework.graph.layout import ARC, STATE
from latticework.search.graph.results import label_texts
from latticework.search.graph.stream import GraphStream, Spare
from latticework.search.graph.workspace import Rules, f32
from latticework.search.lattice import Lattice
from latticework.search.nbest import KeptInput
from latticework.search.options import checked_option, checked_weights
from latticework.transcript import Hypothesis

_MOST_ACTIVE = 1_000_000
_MIN_ACTIVE = 200
_FOR_POSTERIORS, _FOR_LIKELIHOODS = (16, 7000), (12, 3500)  # the usual beam and max_active

# The buffers of each decoder's last `decode`. New ones would add a sixth to the time of a short clip.
_SPARES: WeakKeyDictionary["GraphDecoder", Spare] = WeakKeyDictionary()


@dataclass(frozen=True, init=False, eq=False)
class GraphDecoder:
    """Finds the path through a graph with the highest sum of these natural logs:

    - `acoustic_scale` times the emissions along it;
    - `lm_weight` times its score in the graph;
    - `word_bonus` for each word.

    Paths that fall `beam` behind the best are dropped, and at most `max_active` go on from each frame. With
    `beam=math.inf` the search is exact while they number at most a million. A lattice keeps the paths that
    end within `lattice_beam` of the best. Each default follows from the graph. A decoder may be shared
    between threads.
    """

    graph: DecodingGraph
    beam: float
    max_active: int
    lattice_beam: float
    acoustic_scale: float
    lm_weight: float
    word_bonus: float
    _rules: Rules = field(repr=False)
    _best_only: Rules = field(repr=False)
    _texts: np.ndarray = field(repr=False)

    def __init__(
        self,
        graph: DecodingGraph | StrPath,
        *,
        beam: float | None = None,
        max_active: int | None = None,
        lattice_beam: float | None = None,
        acoustic_scale: float | None = None,
        lm_weight: float | None = None,
        word_bonus: float | None = None,
    ) -> None:
        graph = _decoding_graph(graph)
        usual_beam, usual_most = _FOR_POSTERIORS if graph.reads_posteriors else _FOR_LIKELIHOODS
        beam = checked_option("beam", beam, usual_beam, 0.1, math.inf)
        most = checked_option(
            "max_active", max_active, usual_most if beam < math.inf else math.inf, 1, math.inf
        )
        lm_weight, word_bonus = _weights(graph, lm_weight, word_bonus)
        vars(self).update(
            graph=graph,
            beam=beam,
            max_active=int(min(most, _MOST_ACTIVE)),
            lattice_beam=checked_option("lattice_beam", lattice_beam, beam * 6 / usual_beam, 0, math.inf),
            acoustic_scale=checked_option("acoustic_scale", acoustic_scale, graph.acoustic_scale, 1e-6, 1e6),
            lm_weight=lm_weight,
            word_bonus=word_bonus,
        )
        rules = _rules_of(self)
        best_only = rules._replace(lattice_beam=f32(0)) if graph.reads_posteriors else rules
        vars(self).update(_rules=rules, _best_only=best_only, _texts=label_texts(graph))

    def stream(self) -> GraphStream:
        """Begin a search that takes its emissions in chunks."""
        return GraphStream(self.graph, self._rules, self._texts, KeptInput())

    def decode(self, log_probs: Any) -> Hypothesis:
        """The best text for the emissions `log_probs` [T, V], an array or a tensor."""
        spare = _SPARES.pop(self, (None, None))
        stream = GraphStream(self.graph, self._best_only, self._texts, KeptInput([]), spare)
        stream.advance(log_probs)
        best = stream.finish()
        _SPARES[self] = stream.spare()
        return best

    def nbest(self, log_probs: Any, n: int) -> list[Hypothesis]:
        """Up to `n` distinct texts, best first. The first is that of `decode`."""
        return self._searched(log_probs).nbest(n)

    def lattice(self, log_probs: Any) -> Lattice:
        """The paths within `lattice_beam` of the best, as arcs that are words."""
        return self._searched(log_probs).lattice()

    def _searched(self, log_probs: Any) -> GraphStream:
        stream = GraphStream(self.graph, self._rules, self._texts, KeptInput([log_probs]))
        stream.advance(log_probs)
        return stream


def _decoding_graph(graph: object) -> DecodingGraph:
    if isinstance(graph, str | os.PathLike):
        return DecodingGraph.load(graph)
    if not isinstance(graph, DecodingGraph):
        raise LatticeworkError(
            f"the graph must come from compile_graph, or be the path of its file, not {type(graph).__name__}"
        )
    return graph


def _weights(graph: DecodingGraph, lm_weight: float | None, word_bonus: float | None) -> tuple[float, float]:
    """A CTC model weighs an n-gram model as in the beam search. An HMM inserts words unless they cost."""
    if graph.vocabulary is not None and graph.breadth is not None:
        return checked_weights(graph.vocabulary, graph.breadth, lm_weight, word_bonus)
    weight = checked_option("lm_weight", lm_weight, 1, 0, 1e6)
    bonus = 0 if graph.breadth is None else -0.5 * weight
    return weight, checked_option("word_bonus", word_bonus, bonus, -1e6, 1e6)


def _rules_of(decoder: GraphDecoder) -> Rules:
    """A graph that is not open may have to be forced onto the emissions, and keeps paths alive for that."""
    graph, is_open = decoder.graph, decoder.graph.is_open
    return Rules(
        states=np.ascontiguousarray(graph.states, STATE),
        arcs=np.ascontiguousarray(graph.arcs, ARC),
        roles=np.ascontiguousarray(graph.roles, np.uint8),
        loops=np.ascontiguousarray(graph.loops, np.float32),
        after_epsilon=graph.columns_after_epsilons if is_open else np.ones(graph.num_columns, bool),
        blank=graph.blank,
        num_words=len(graph.words),
        spelled=graph.words.index(SPELLED) if is_open and SPELLED in graph.words else 0,
        acoustic_scale=f32(decoder.acoustic_scale),
        lm_weight=f32(decoder.lm_weight),
        word_bonus=f32(decoder.word_bonus),
        beam=f32(decoder.beam),
        column_beam=f32(3 / 8 * decoder.beam / decoder.acoustic_scale if is_open else math.inf),
        lattice_beam=f32(decoder.lattice_beam),
        min_active=0 if is_open else min(_MIN_ACTIVE, decoder.max_active),
        max_active=decoder.max_active,
    )
