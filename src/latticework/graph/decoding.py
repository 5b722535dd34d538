"""The decoding graph: an FST laid out for search, with what it must know of its acoustic model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latticework import fst
from latticework._jit import kernel
from latticework.errors import LatticeworkError
from latticework.fst import Fst, Semiring
from latticework.fst.arrays import Arrays, leaving
from latticework.fst.distance import distances_from
from latticework.fst.structure import add_arcs, final_arcs, keep_arcs, reachable
from latticework.graph.topology import NO_COLUMN, Topology
from latticework.io.files import StrPath
from latticework.vocabulary import Vocabulary

ARC = np.dtype([("column", "i4"), ("word", "i4"), ("score", "f4"), ("target", "i4")], align=True)
STATE = np.dtype([("first", "i4"), ("epsilons", "i4"), ("depth", "i4"), ("final", "f4")], align=True)

SPELLED = "<spelled>"
"""In a CTC graph, the word that stands for whatever its tokens write."""


@dataclass(frozen=True, eq=False, repr=False)
class DecodingGraph:
    """What `GraphDecoder` searches. Make one with `compile_graph`, `from_fst` or `load`. It is immutable.

    Attributes:
        states: `STATE` [states + 1]. A state's arcs run from its `first` to the next state's: those that read
            a frame, by column, and then from `epsilons` on the rest. `depth` rises along every epsilon.
        arcs: `ARC` [arcs]. `word` is 0, a label of `words`, or `len(words)` for the end of a sentence.
        roles: uint8 [arcs], each arc's place in a word.
        words: the word of each label.
        model, loops, acoustic_scale, vocabulary: as in `Topology`. Its exits are part of the arcs' scores.
        breadth: from 0 to 1, how much of a language its n-gram model covers; None for any other grammar.
    """

    states: np.ndarray
    arcs: np.ndarray
    roles: np.ndarray
    start: int
    words: tuple[str, ...]
    model: str
    loops: np.ndarray
    acoustic_scale: float
    vocabulary: Vocabulary | None
    breadth: float | None

    @classmethod
    def from_fst(
        cls, graph: Fst, topology: Topology, *, repeat: bool = True, breadth: float | None = None
    ) -> "DecodingGraph":
        """Lay out an FST that reads the topology's labels, and writes the words of its output symbols.

        A path must write one word for each label that begins one, in order, but may do so early or late.
        With `repeat`, a path that reaches a final state may begin again.
        """
        if graph.output_symbols is None or graph.start < 0:
            raise LatticeworkError("a decoding graph needs a start state, and output symbols for its words")
        if (label := graph.arcs["ilabel"].max(initial=0)) >= len(topology.columns):
            raise LatticeworkError(f"the graph reads label {label}, which its topology does not have")
        names = graph.output_symbols
        words = ("", *(names.get(label, "") for label in range(1, max(names) + 1)))
        if repeat:
            graph = repeating(graph)
        loops = np.array(topology.loops, np.float32)
        about = topology.model, loops, topology.acoustic_scale, topology.vocabulary, breadth
        states, arcs, roles = _laid_out(graph, topology)
        decoding = cls(states, arcs, roles, graph.start, words, *about)
        decoding.validate()
        return decoding

    @classmethod
    def load(cls, path: StrPath) -> "DecodingGraph":
        """Map a file that `save` or `latticework graph` wrote."""
        from latticework.graph.storage import load_graph

        return load_graph(path)

    def save(self, path: StrPath) -> None:
        from latticework.graph.storage import save_graph

        save_graph(self, path)

    @property
    def num_states(self) -> int:
        return len(self.states) - 1

    @property
    def num_arcs(self) -> int:
        return len(self.arcs)

    @property
    def num_columns(self) -> int:
        return len(self.loops)

    @property
    def blank(self) -> int:
        return NO_COLUMN if self.vocabulary is None else self.vocabulary.blank

    @cached_property
    def columns_after_epsilons(self) -> np.ndarray:
        """bool [columns]: some arc reads the column from a state that an epsilon leads to."""
        follows = (self.states["depth"][:-1] > 0).repeat(np.diff(self.states["first"]))
        is_read = np.zeros(self.num_columns + 1, bool)  # the last is for NO_COLUMN
        is_read[self.arcs["column"][follows]] = True
        return is_read[:-1]

    def check_model(self, model: object) -> None:
        """Raise unless the graph was compiled for this acoustic model, or for this `Vocabulary`."""
        source = model if hasattr(model, "fingerprint") else getattr(model, "vocabulary", None)
        if getattr(source, "fingerprint", None) != self.model:
            kind = "an HMM model" if self.vocabulary is None else "a CTC model"
            raise LatticeworkError(
                f"the graph was made for another model ({kind} with {self.num_columns:,} columns, "
                f"fingerprint {self.model}); compile it again for this one"
            )

    def validate(self) -> None:
        """Raise unless a search can neither read out of bounds nor run forever."""
        sound = (
            (self.states.dtype, self.arcs.dtype, self.roles.dtype) == (STATE, ARC, np.uint8)
            and self.roles.shape == self.arcs.shape
            and 0 <= self.start < self.num_states
            and (self.states["first"][0], self.states["first"][-1]) == (0, self.num_arcs)
            and (self.vocabulary is None or len(self.vocabulary) == self.num_columns)
            and (self.loops < np.inf).all()
            and _is_sound(self.states, self.arcs, self.num_columns, len(self.words) + 1)
        )
        if not sound:
            raise LatticeworkError("the graph has a state, a label or a score that is out of range")

    def __repr__(self) -> str:
        return f"<DecodingGraph of {self.num_states:,} states and {self.num_arcs:,} arcs>"


def repeating(graph: Fst) -> Fst:
    """Lead each final state back to the start, with the label that ends a sentence.

    It enters copies, which are not final, of the states that the start reaches without a frame. The
    originals could close a cycle of epsilons.
    """
    is_epsilon = graph.arcs["ilabel"] == 0
    opening = reachable(keep_arcs(graph, is_epsilon), np.arange(graph.num_states) == graph.start)
    copies = graph.num_states - 1 + opening.cumsum(dtype=np.int32)
    sources = graph.sources
    copied = np.flatnonzero(opening[sources])
    arcs = graph.arcs[copied]
    arcs["target"] = np.where(is_epsilon[copied], copies[arcs["target"]], arcs["target"])
    ends, returns = final_arcs(graph, copies[graph.start])
    returns["olabel"] = max(graph.output_symbols or [0]) + 1
    finals = np.append(graph.finals, np.full(opening.sum(), -np.inf, np.float32))
    new_sources = np.append(copies[sources[copied]], ends).astype(np.int32)
    return add_arcs(graph, new_sources, np.append(arcs, returns), finals, graph.start)


def _laid_out(graph: Fst, topology: Topology) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The graph's states, arcs and roles."""
    columns = np.array(topology.columns, np.int32)
    if not 0 <= columns[1:].min(initial=0) <= columns[1:].max(initial=0) < len(topology.loops):
        raise LatticeworkError(f"the topology's labels must read columns from 0 to {len(topology.loops) - 1}")
    columns[0] = NO_COLUMN
    # Number the labels in the order of their columns, with epsilon last, and sort by that.
    labels = np.roll(np.argsort(columns, kind="stable"), -1)
    ranked = graph.arcs.copy()
    ranked["ilabel"] = np.argsort(labels).astype(np.int32)[ranked["ilabel"]]
    graph_in_order = fst.sort_arcs(replace(graph, arcs=ranked))

    states = np.zeros(graph.num_states + 1, STATE)
    states["first"], states["depth"][:-1], states["final"][:-1] = graph.offsets, _depths(graph), graph.finals
    arcs = np.empty(graph.num_arcs, ARC)
    _copy_arcs(graph_in_order.arrays, columns[labels], np.array(topology.exits, np.float32), states, arcs)
    return states, arcs, np.asarray(topology.roles, np.uint8)[labels][graph_in_order.arcs["ilabel"]]


def _depths(graph: Fst) -> np.ndarray:
    """The length of the longest path of epsilons into each state."""
    epsilons = keep_arcs(graph, graph.arcs["ilabel"] == 0)
    if not fst.is_acyclic(epsilons):
        raise LatticeworkError("the graph has a cycle that reads no frame; remove its epsilons")
    steps = epsilons.arcs.copy()
    steps["score"] = 1
    return distances_from(replace(epsilons, arcs=steps), np.zeros(graph.num_states), Semiring.TROPICAL)[0]


@kernel(_nrt=False)
def _copy_arcs(
    graph: Arrays, columns: np.ndarray, exits: np.ndarray, states: np.ndarray, arcs: np.ndarray
) -> None:
    """A column is left once for each time that it is entered, so the arc that enters it pays for both."""
    for number in range(len(graph.finals)):
        state = states[number]
        state.epsilons = state.first
        for index, old in enumerate(leaving(graph, number)):
            arc = arcs[state.first + index]
            arc.column, arc.word, arc.score, arc.target = (
                columns[old.ilabel],
                old.olabel,
                old.score,
                old.target,
            )
            if arc.column != NO_COLUMN:
                arc.score += exits[arc.column]
                state.epsilons += 1


@kernel(_nrt=False)
def _is_sound(states: np.ndarray, arcs: np.ndarray, num_columns: int, num_labels: int) -> bool:
    for number in range(len(states) - 1):
        state, end = states[number], states[number + 1].first
        if not (state.first <= state.epsilons <= end <= len(arcs) and state.final < np.inf):
            return False
        for index in range(state.first, end):
            arc = arcs[index]
            if not (0 <= arc.target < len(states) - 1 and 0 <= arc.word < num_labels and arc.score < np.inf):
                return False
            if index < state.epsilons and not 0 <= arc.column < num_columns:
                return False
            if index >= state.epsilons and (
                arc.column != NO_COLUMN or states[arc.target].depth <= state.depth
            ):
                return False
    return True
