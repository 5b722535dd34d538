"""The weighted transducer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from latticework._kernels.jit import kernel
from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError
from latticework.fst.arrays import ARC, Arrays, check_size, group, make_arcs
from latticework.fst.semiring import MAX_SCORE, Semiring, is_score
from latticework.fst.symbols import MAX_LABEL, SymbolTable

Label = int | str

_RANGE = f"which is neither -inf nor within {MAX_SCORE:g} of 0"


@dataclass(frozen=True, eq=False, repr=False)
class Fst:
    """An immutable weighted transducer in flat arrays. Label 0 is epsilon.

    Scores are natural logs: higher is better, and -inf is no path. Make one with `from_arcs`,
    `from_text`, `linear`, `from_arrays` or `load`.

    Attributes:
        offsets: int32 [states + 1]. The arcs of state s are `arcs[offsets[s]:offsets[s + 1]]`.
        arcs: records [arcs] with the fields `ilabel`, `olabel`, `score` and `target`.
        finals: float32 [states], the score of ending in each state.
        start: the start state, or -1 in an FST that has none.
    """

    offsets: np.ndarray
    arcs: np.ndarray
    finals: np.ndarray
    start: int = 0
    input_symbols: SymbolTable | None = None
    output_symbols: SymbolTable | None = None
    _known_connected: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        for name, dtype in ("offsets", np.int32), ("arcs", ARC), ("finals", np.float32):
            object.__setattr__(self, name, _read_only(getattr(self, name), dtype))
        object.__setattr__(self, "start", int(self.start) if self.num_states else -1)
        _validate(self)

    @property
    def num_states(self) -> int:
        return len(self.finals)

    @property
    def num_arcs(self) -> int:
        return len(self.arcs)

    @property
    def sources(self) -> np.ndarray:
        """int32 [arcs]: the state that each arc leaves."""
        return np.arange(self.num_states, dtype=np.int32).repeat(self.offsets[1:] - self.offsets[:-1])

    @property
    def arrays(self) -> Arrays:
        """What a kernel takes."""
        return Arrays(self.offsets, self.arcs, self.finals)

    @property
    def is_acceptor(self) -> bool:
        """Whether every arc writes the label that it reads."""
        same_names = self.input_symbols == self.output_symbols
        return same_names and np.array_equal(self.arcs["ilabel"], self.arcs["olabel"])

    @classmethod
    def from_arrays(
        cls,
        sources: ArrayLike,
        targets: ArrayLike,
        ilabels: ArrayLike,
        olabels: ArrayLike,
        scores: ArrayLike,
        finals: ArrayLike,
        start: int = 0,
        input_symbols: SymbolTable | None = None,
        output_symbols: SymbolTable | None = None,
    ) -> "Fst":
        """Build from columns [arcs], in any order, and from `finals` [states].

        `ilabels`, `olabels` and `scores` may each be one value for all arcs.
        """
        finals = np.array(finals, np.float32, ndmin=1)
        sources, targets = as_integers(sources, "state"), as_integers(targets, "state")
        columns = as_integers(ilabels, "label"), as_integers(olabels, "label"), np.asarray(scores)
        shapes = {sources.shape, targets.shape, *(column.shape for column in columns if column.ndim)}
        if sources.ndim != 1 or len(shapes) > 1:
            raise LatticeworkError("the columns of the arcs must be flat, and of one length")
        if sources.max(initial=-1) >= len(finals):
            raise LatticeworkError(f"an arc leaves state {sources.max()}, and there are {len(finals)} states")
        offsets, order = group(sources, len(finals))
        arcs = make_arcs(*columns, targets).take(order)
        return cls(offsets, arcs, finals, start, input_symbols, output_symbols)

    @classmethod
    def from_arcs(
        cls,
        arcs: Iterable[Sequence[Any]],
        finals: Iterable[int] | Mapping[int, float],
        start: int = 0,
        *,
        input_symbols: SymbolTable | None = None,
        output_symbols: SymbolTable | None = None,
        semiring: Semiring | str = Semiring.TROPICAL,
    ) -> "Fst":
        """Build from tuples `(source, target, input, output)`, each with a weight at its end if it has one.

        Labels are numbers or names. Names go into new symbol tables, unless tables are given.
        `finals` lists the final states, or maps them to their weights.

        >>> Fst.from_arcs([(0, 1, "g", "go", -0.5), (1, 2, "o", "<eps>")], finals=[2])
        <Fst of 3 states and 2 arcs>
        """
        semiring = Semiring(semiring)
        one = float(semiring.from_scores(0.0))
        rows = [_five_fields(arc, one) for arc in arcs]
        sources, targets, inputs, outputs, weights = zip(*rows, strict=True) if rows else [()] * 5
        finals = finals if isinstance(finals, Mapping) else dict.fromkeys(finals, one)
        num_states = int(as_integers([start, *finals, *sources, *targets], "state").max()) + 1
        check_size(num_states, "states")
        final_scores = np.full(num_states, -np.inf, np.float32)
        final_scores[list(finals)] = semiring.to_scores(list(finals.values()))
        ilabels, input_symbols = _numbered(inputs, input_symbols)
        olabels, output_symbols = _numbered(outputs, output_symbols)
        scores = semiring.to_scores(weights)
        return cls.from_arrays(
            sources, targets, ilabels, olabels, scores, final_scores, start, input_symbols, output_symbols
        )

    @classmethod
    def linear(cls, labels: Iterable[Label], symbols: SymbolTable | None = None) -> "Fst":
        """The acceptor of one sequence. A string is the sequence of its characters."""
        arcs = [(state, state + 1, label, label) for state, label in enumerate(labels)]
        return cls.from_arcs(arcs, [len(arcs)], input_symbols=symbols, output_symbols=symbols)

    @classmethod
    def from_text(
        cls,
        text: str,
        *,
        input_symbols: SymbolTable | None = None,
        output_symbols: SymbolTable | None = None,
        acceptor: bool | None = None,
    ) -> "Fst":
        """Parse OpenFst's text format, whose weights are costs: minus the scores.

        `acceptor` says whether arcs have one label or two, where the text leaves that open.
        """
        from latticework.fst.text_format import parse

        return parse(text, "the FST text", input_symbols, output_symbols, acceptor)

    def to_text(self) -> str:
        """OpenFst's text format, with names for the labels where there are symbol tables."""
        from latticework.fst.text_format import render

        return render(self)

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        input_symbols: SymbolTable | StrPath | None = None,
        output_symbols: SymbolTable | StrPath | None = None,
        acceptor: bool | None = None,
        encoding: str = "utf-8",
    ) -> "Fst":
        """Read an OpenFst file: binary (vector or const) or text, and gzipped if its name ends in .gz.

        Symbol tables, or the files that hold them, replace any that the file has.
        """
        from latticework.fst.files import load

        return load(path, input_symbols, output_symbols, acceptor, encoding)

    def save(
        self,
        path: StrPath,
        format: Literal["vector", "const", "text"] | None = None,
        semiring: Semiring | str = Semiring.TROPICAL,
    ) -> None:
        """Write an OpenFst file: by default text if the name ends in .txt, and else a vector FST.

        A binary file holds the symbol tables, and names `semiring` as its arc type.
        """
        from latticework.fst.files import save

        save(self, path, format, Semiring(semiring))

    def to_dot(self) -> str:
        """A drawing in Graphviz's language."""
        from latticework.fst.drawing import to_dot

        return to_dot(self)

    def draw(self, path: StrPath) -> None:
        """Draw into a .dot file or, with Graphviz installed, an .svg, .pdf or .png file."""
        from latticework.fst.drawing import draw

        draw(self, path)

    def _repr_svg_(self) -> str | None:
        from latticework.fst.drawing import notebook_picture

        return notebook_picture(self)

    def __repr__(self) -> str:
        return f"<Fst of {self.num_states:,} states and {self.num_arcs:,} arcs>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Fst, (*self.arrays, self.start, self.input_symbols, self.output_symbols)


def rearranged(fst: Fst, **changes: Any) -> Fst:
    """`dataclasses.replace` with no checks, for arrays of the right types that hold only checked values."""
    result = object.__new__(Fst)
    vars(result).update(vars(fst), _known_connected=False, **changes)
    for array in result.offsets, result.arcs, result.finals:
        array.setflags(write=False)
    return result


def _read_only(array: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    view = np.ascontiguousarray(array, dtype).reshape(-1)
    view.flags.writeable = False
    return view


def as_integers(values: ArrayLike, what: str) -> np.ndarray:
    array = np.asarray(values)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() > MAX_LABEL):
        raise LatticeworkError(f"each {what} must be a whole number from 0 to {MAX_LABEL}")
    return array.astype(np.int32, copy=False)


def _five_fields(arc: Sequence[Any], one: float) -> tuple[Any, ...]:
    if len(arc) not in (4, 5) or (len(arc) == 5 and isinstance(arc[4], str)):
        raise LatticeworkError(f"an arc is (source, target, input, output) and maybe a weight, not {arc!r}")
    return (*arc, one)[:5]


def _numbered(labels: Sequence[Label], table: SymbolTable | None) -> tuple[Sequence[Any], SymbolTable | None]:
    names = [label for label in labels if isinstance(label, str)]
    if not names:
        return labels, table
    if table is None:
        if any(label != 0 for label in labels if not isinstance(label, str)):
            raise LatticeworkError("labels mix names with numbers, and no symbol table relates them")
        table = SymbolTable().extended(names)
    return [table.label(label) if isinstance(label, str) else label for label in labels], table


def _validate(fst: Fst) -> None:
    """Kernels check no bounds, so every Fst passes through here."""
    check_size(fst.num_states, "states")
    check_size(fst.num_arcs, "arcs")
    if not -1 <= fst.start < fst.num_states:
        raise LatticeworkError(f"the start state is {fst.start}, and there are {fst.num_states} states")
    if len(fst.offsets) != fst.num_states + 1 or fst.offsets[0] != 0 or fst.offsets[-1] != fst.num_arcs:
        raise LatticeworkError("the offsets must run from 0 to the number of arcs, with one for each state")
    state, index = _find_fault(fst.arrays)
    if index >= 0:
        ilabel, olabel, score, target = fst.arcs[index].item()
        if not 0 <= target < fst.num_states:
            fault = f"leads to state {target}, which does not exist"
        else:
            fault = (
                "has a negative label" if min(ilabel, olabel) < 0 else f"has the score {score:g}, {_RANGE}"
            )
        raise LatticeworkError(f"an arc of state {fst.sources[index]} {fault}")
    if state >= 0:
        if is_score(fst.finals[state]):
            raise LatticeworkError(f"the offsets fall at state {state}")
        raise LatticeworkError(f"state {state} has the final score {fst.finals[state]:g}, {_RANGE}")


@kernel(_nrt=False)
def _find_fault(fst: Arrays) -> tuple[int, int]:
    """The last faulty state or else the last faulty arc, with -1 for none. An early exit would be slower."""
    faulty_state = faulty_arc = np.int32(-1)
    for state in range(len(fst.finals)):
        is_sound = (fst.offsets[state] <= fst.offsets[state + 1]) & is_score(fst.finals[state])
        faulty_state = max(faulty_state, np.int32(-1 if is_sound else state))
    for index in range(len(fst.arcs)):
        arc = fst.arcs[index]
        is_sound = (arc.ilabel | arc.olabel | arc.target >= 0) & (arc.target < len(fst.finals))
        faulty_arc = max(faulty_arc, np.int32(-1 if is_sound & is_score(arc.score) else index))
    return int(faulty_state), int(faulty_arc if faulty_state < 0 else -1)
