"""The decoding graph: an FST laid out for search, with what it must know of its acoustic model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError
from latticework.fst import Fst
from latticework.fst.semiring import is_score
from latticework.graph.layout import ARC, STATE, is_sound, laid_out, repeating
from latticework.graph.topology import NO_COLUMN, Topology
from latticework.io.lists import MAX_LINES
from latticework.vocabulary import Vocabulary

SPELLED = "<spelled>"
"""In a CTC graph, the word that stands for whatever its tokens write."""

# The default models of the time when graphs did not record a name, by their fingerprints.
_FORMER_DEFAULTS = {
    "39318e490f4f14b6": "nvidia/parakeet-ctc-0.6b",
    "a6eb0cb8687b7dae": "facebook/wav2vec2-base-960h",
}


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
        merged: int32 [columns], the column that stands for each in the arcs, if the model writes case or
            punctuation. The search then takes both from the model's own best path.
        model_name: what `load_model` takes for its model, if that is known.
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
    merged: np.ndarray | None = None
    model_name: str = ""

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
        names = dict(graph.output_symbols.items())
        if max(names) > MAX_LINES:
            raise LatticeworkError(f"the labels of a graph's words must not pass {MAX_LINES:,}")
        words = ("", *(names.get(label, "") for label in range(1, max(names) + 1)))
        if repeat:
            graph = repeating(graph)
        loops = np.array(topology.loops, np.float32)
        about = topology.model, loops, topology.acoustic_scale, topology.vocabulary, breadth
        states, arcs, roles = laid_out(graph, topology)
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
    def reads_posteriors(self) -> bool:
        """Whether a frame's scores are probabilities that sum to 1, and so give each word its confidence.

        Likelihoods have no such scale: the confidences then come from a lattice.
        """
        return self.vocabulary is not None

    @property
    def is_open(self) -> bool:
        """Whether some path fits whatever tokens the model writes, so that unlikely ones need no trial."""
        return self.vocabulary is not None and self.breadth is not None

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
        if getattr(model, "fingerprint", None) == self.model:
            return
        name = self.model_name or _FORMER_DEFAULTS.get(self.model)
        if name and name != getattr(model, "name", None):  # a model of the same name has changed since
            raise LatticeworkError(
                f"the graph was made for another model, {name}; use that model, or compile the graph again"
            )
        raise LatticeworkError(
            f"the graph was made for another model (with {self.num_columns:,} columns and the fingerprint "
            f"{self.model}); compile it again for this one"
        )

    def validate(self) -> None:
        """Raise unless a search can neither read out of bounds nor run forever."""
        sound = (
            (self.states.dtype, self.arcs.dtype, self.roles.dtype) == (STATE, ARC, np.uint8)
            and self.roles.shape == self.arcs.shape
            and 0 <= self.start < self.num_states
            and (self.states["first"][0], self.states["first"][-1]) == (0, self.num_arcs)
            and (self.vocabulary is None or len(self.vocabulary) == self.num_columns)
            and all(map(is_score, self.loops.tolist()))
            and 0 < self.acoustic_scale < np.inf
            and (self.breadth is None or 0 <= self.breadth <= 1)
            and (self.merged is None or self._merges_soundly(self.merged))
            and is_sound(self.states, self.arcs, self.num_columns, len(self.words) + 1)
        )
        if not sound:
            raise LatticeworkError("the graph has a state, a label or a score that is out of range")

    def _merges_soundly(self, merged: np.ndarray) -> bool:
        is_shaped = merged.dtype == np.int32 and merged.shape == self.loops.shape
        return is_shaped and bool(0 <= merged.min() <= merged.max() < self.num_columns)

    def __repr__(self) -> str:
        return f"<DecodingGraph of {self.num_states:,} states and {self.num_arcs:,} arcs>"
