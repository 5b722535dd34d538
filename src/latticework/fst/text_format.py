"""OpenFst's text format: `source target input output [cost]` for an arc, `state [cost]` for a final state."""

from collections.abc import Sequence

import numpy as np

from latticework.errors import FileError, LatticeworkError
from latticework.fst.core import Fst
from latticework.fst.semiring import MAX_SCORE, scores_of_costs
from latticework.fst.symbols import EPSILON, SymbolTable, as_field, is_number, names_of, split_lines
from latticework.io.files import StrPath

_Line = tuple[int, list[str]]


def parse(
    text: str, origin: StrPath, inputs: SymbolTable | None, outputs: SymbolTable | None, acceptor: bool | None
) -> Fst:
    """The first line names the start. States keep their order, and gaps in their numbers close."""
    lines = list(split_lines(text))
    arcs, finals = [line for line in lines if len(line[1]) > 2], [line for line in lines if len(line[1]) <= 2]
    if acceptor is None:
        acceptor = _is_acceptor(arcs, origin, outputs)
    cost_field = 3 if acceptor else 4
    for number, fields in lines:
        if len(fields) - cost_field not in (0, 1) and len(fields) > 2:
            labels = "label" if acceptor else "input output"
            raise FileError(origin, f"expected 'source target {labels} [cost]' or 'state [cost]'", number)
    if acceptor:
        ilabels, inputs = olabels, outputs = _labels(arcs, 2, inputs or outputs, origin)
    else:
        ilabels, inputs = _labels(arcs, 2, inputs, origin)
        olabels, outputs = _labels(arcs, 3, outputs, origin)
    columns = [
        _states(part, field, origin) for part, field in ((lines[:1], 0), (arcs, 0), (arcs, 1), (finals, 0))
    ]
    states = np.unique(np.concatenate(columns))
    start, sources, targets, final_states = (np.searchsorted(states, column) for column in columns)
    final_scores = np.full(len(states), -np.inf)
    final_scores[final_states] = _scores(finals, 1, origin)
    scores = _scores(arcs, cost_field, origin)
    return Fst.from_arrays(
        sources, targets, ilabels, olabels, scores, final_scores, start[0] if lines else -1, inputs, outputs
    )


def _is_acceptor(arcs: Sequence[_Line], origin: StrPath, outputs: SymbolTable | None) -> bool:
    """A fourth field is a label unless something shows that it is, or may be, a cost."""
    widths = {len(fields) for _, fields in arcs}
    if widths != {4}:
        return 3 in widths and 5 not in widths
    if any(_cost(fields[3]) is None for _, fields in arcs):
        return False
    if outputs is not None and all(fields[3] in outputs.labels for _, fields in arcs):
        return False
    if not all(is_number(fields[3]) for _, fields in arcs):
        return True
    if all(is_number(fields[2]) for _, fields in arcs):
        return False
    raise FileError(origin, "the fourth field may be a cost or an output; pass acceptor=True or False")


def _states(lines: Sequence[_Line], field: int, origin: StrPath) -> np.ndarray:
    for number, fields in lines:
        if not is_number(fields[field]):
            raise FileError(origin, f"{fields[field][:40]!r} is not the number of a state", number)
    return np.array([int(fields[field]) for _, fields in lines], np.int64)


def _labels(
    lines: Sequence[_Line], field: int, table: SymbolTable | None, origin: StrPath
) -> tuple[list[int], SymbolTable | None]:
    """A column of numbers is read as labels, unless the table has them all as names."""
    column = [fields[field] for _, fields in lines]
    names = dict.fromkeys(column)
    if all(map(is_number, names)) and (table is None or not names.keys() <= table.labels.keys()):
        return list(map(int, column)), table
    if table is None:
        if all(name.removeprefix("-").isdecimal() for name in names):
            stray = next(name for name in names if not is_number(name))
            raise FileError(origin, f"the label {stray[:40]} is out of range", lines[column.index(stray)][0])
        table = SymbolTable().extended(names)
    for name in names:
        try:
            names[name] = table.label(name)
        except LatticeworkError as error:
            raise FileError(origin, str(error), lines[column.index(name)][0]) from None
    return [names[name] for name in column], table  # type: ignore[misc]


def _scores(lines: Sequence[_Line], field: int, origin: StrPath) -> np.ndarray:
    costs = []
    for number, fields in lines:
        cost = _cost(fields[field]) if len(fields) > field else 0.0
        if cost is None or not cost >= -MAX_SCORE:
            raise FileError(origin, f"{fields[field][:40]!r} is not a cost", number)
        costs.append(cost)
    return scores_of_costs(costs)


def _cost(field: str) -> float | None:
    try:
        return float(field)
    except ValueError:
        return None


def render(fst: Fst) -> str:
    if fst.start < 0:
        return ""
    inputs = _fields(fst.arcs["ilabel"], fst.input_symbols)
    outputs = _fields(fst.arcs["olabel"], fst.output_symbols)
    costs, final_costs = _cost_fields(fst.arcs["score"]), _cost_fields(fst.finals)
    if (
        costs
        and not any(costs)
        and not all(map(is_number, inputs + outputs))
        and None not in map(_cost, outputs)
    ):
        costs[0] = "\t0"  # or the outputs could pass for an acceptor's costs
    targets, offsets, lines = fst.arcs["target"].tolist(), fst.offsets.tolist(), []
    for state in (fst.start, *range(fst.start), *range(fst.start + 1, fst.num_states)):
        arcs = range(offsets[state], offsets[state + 1])
        lines += [f"{state}\t{targets[arc]}\t{inputs[arc]}\t{outputs[arc]}{costs[arc]}\n" for arc in arcs]
        if final_costs[state] != "\tInfinity" or not arcs:
            lines.append(f"{state}{final_costs[state]}\n")
    return "".join(lines)


def _fields(labels: np.ndarray, table: SymbolTable | None) -> list[str]:
    used = np.unique(labels).tolist()
    fields = {label: as_field(str(name)) for label, name in zip(used, names_of(used, table), strict=True)}
    if table is not None and 0 not in table:
        fields[0] = EPSILON
    return [fields[label] for label in labels.tolist()]


def _cost_fields(scores: np.ndarray) -> list[str]:
    """Each cost after a tab, in the fewest digits that give it back; nothing for 0."""
    special = {"0.0": "", "inf": "\tInfinity"}
    return [special.get(cost, "\t" + cost.removesuffix(".0")) for cost in map(str, 0 - scores)]
