"""OpenFst's text format: `source target input output [cost]` for an arc, `state [cost]` for a final state."""

import re
from collections.abc import Callable

import numpy as np

from latticework._kernels.containers import KeyTable, Numbering
from latticework._kernels.jit import inline, kernel
from latticework._kernels.printing import (
    NUMBER_WIDTH,
    TAB,
    Names,
    pack_names,
    put_byte,
    put_decimal,
    put_float,
    put_name,
)
from latticework._kernels.scanning import (
    NEWLINE,
    SPACE,
    Spellings,
    as_bytes,
    read_digits,
    read_number,
    read_word,
    skip_spaces,
    skip_word,
)
from latticework._runtime.files import StrPath
from latticework.errors import FileError
from latticework.fst.arrays import Arrays
from latticework.fst.core import Fst
from latticework.fst.semiring import MAX_SCORE, scores_of_costs
from latticework.fst.symbols import EPSILON, MAX_LABEL, SymbolTable, as_field, is_number, names_of

MAX_LINES = 50_000_000

_LINE = np.dtype(
    [
        ("start", "i8"),  # its first byte
        ("width", "i4"),  # the number of fields
        ("source", "i4"),  # this and `target` are -1 where the field is not the number of a state
        ("target", "i4"),
        ("third", "i4"),  # this and `fourth` are numbers of spellings
        ("fourth", "i4"),
        ("cost", "f4"),  # the last field, or NaN
    ],
    align=True,
)
_COST = re.compile(r"[-+−]?[0-9]*[.,][0-9]+(e[-+]?[0-9]+)?|[-+−][0-9]+|[0-9]+e[-+]?[0-9]+", re.IGNORECASE)
# OpenFst passes over an empty cell, and splits one that has a space. Both move later fields to other columns.
_EMPTY_CELL = re.compile(
    r"""^[0-9]+ \t (?:
        (?:\t\S+){2,3}                          # no target
      | [0-9]+ \t [ ]* (?:\t\S+){1,2}           # no input
      | [0-9]+ \t \S* \t [ ]* \t [-+]?[.0-9]\S* # no output, and then a cost
    ) [ \t]*$""",
    re.MULTILINE | re.VERBOSE,
)
_SPACED_CELL = re.compile(r"^[0-9]+\t[0-9]+\t(?=.*\S\t+\S).*\S +\S", re.M)
_INFINITY = 0  # among the names that are printed


class _Text:
    """The lines of a text that are not blank."""

    def __init__(self, text: str, origin: StrPath) -> None:
        if (count := text.count("\n")) > MAX_LINES:
            raise FileError(origin, f"an FST in text has at most {MAX_LINES:,} lines; use the binary format")
        if "\t" in text and ("\t\t" in text or " " in text):
            for pattern, fault in (_EMPTY_CELL, "is empty; write <eps>"), (_SPACED_CELL, "has a space in it"):
                if found := pattern.search(text):
                    line = text.count("\n", 0, found.start()) + 1
                    raise FileError(origin, f"tabs part its fields, and one of them {fault}", line)
        self.origin, self._bytes, self._spellings = origin, as_bytes(text + "\n"), Spellings(1024)
        lines = np.empty(count + 1, _LINE)
        self.lines = lines[: self._spellings.call(_scan, self._bytes, lines)]

    def column(self, spellings: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The distinct fields of a column, in order of appearance, and each line's place among them."""
        distinct = Numbering()
        places = distinct.number(spellings)
        return self._spellings.spell(distinct.keys), places

    def check(self, lines: np.ndarray, sound: np.ndarray, cause: Callable[[list[str]], str]) -> None:
        """Raise for the first line that is not `sound`. `cause` words the fault, from that line's fields."""
        if not sound.all():
            start, data = lines["start"][sound.argmin()], self._bytes.tobytes()
            fields = data[start : data.index(b"\n", start)].split(maxsplit=6)
            shown = [field.decode()[:40] for field in fields] + [""] * 2
            raise FileError(self.origin, cause(shown[: max(len(fields), 2)]), data.count(b"\n", 0, start) + 1)


def parse(
    text: str, origin: StrPath, inputs: SymbolTable | None, outputs: SymbolTable | None, acceptor: bool | None
) -> Fst:
    """The first line names the start. States keep their order, and gaps in their numbers close."""
    scanned = _Text(text, origin)
    lines, widths = scanned.lines, scanned.lines["width"]
    arcs, finals = lines.compress(widths > 2), lines.compress(widths <= 2)
    if acceptor is None and not (acceptor := _is_acceptor(scanned, arcs, outputs)):
        _refuse_costs_as_outputs(scanned, arcs, outputs)
    bare, form = (3, "source target label") if acceptor else (4, "source target input output")
    fits = (widths <= 2) | (widths == bare) | (widths == bare + 1)
    scanned.check(lines, fits, lambda _: f"expected '{form} [cost]' or 'state [cost]'")
    scanned.check(lines, lines["source"] >= 0, lambda fields: f"{fields[0]!r} is not the number of a state")
    scanned.check(arcs, arcs["target"] >= 0, lambda fields: f"{fields[1]!r} is not the number of a state")
    if acceptor:
        ilabels, inputs = olabels, outputs = _labels(scanned, arcs, "third", inputs or outputs)
    else:
        ilabels, inputs = _labels(scanned, arcs, "third", inputs)
        olabels, outputs = _labels(scanned, arcs, "fourth", outputs)

    states, numbers = np.unique(np.append(lines["source"], arcs["target"]), return_inverse=True)
    sources, targets = numbers[: len(lines)], numbers[len(lines) :]
    final_scores = np.full(len(states), -np.inf)
    final_scores[sources[widths <= 2]] = _scores(scanned, finals, 1)
    columns = sources[widths > 2], targets, ilabels, olabels, _scores(scanned, arcs, bare)
    return Fst.from_arrays(*columns, final_scores, sources[0] if len(lines) else -1, inputs, outputs)


def _is_acceptor(text: _Text, arcs: np.ndarray, outputs: SymbolTable | None) -> bool:
    """A fourth field is a label unless something shows that it is, or may be, a cost."""
    if (arcs["width"] != 4).any() or not len(arcs):
        return 3 in arcs["width"] and 5 not in arcs["width"]
    if np.isnan(arcs["cost"]).any() or (arcs["third"] == arcs["fourth"]).all():
        return False
    fourths = text.column(arcs["fourth"])[0]
    if outputs is not None and all(field in outputs.labels for field in fourths):
        return False
    if not all(map(is_number, fourths)):
        return True
    if all(map(is_number, text.column(arcs["third"])[0])):
        return False
    raise FileError(text.origin, "the fourth field may be a cost or an output; pass acceptor=True or False")


def _refuse_costs_as_outputs(text: _Text, arcs: np.ndarray, outputs: SymbolTable | None) -> None:
    """In an arc that lacks a label, the cost stands in the output's place."""
    short = arcs.compress((arcs["width"] == 4) & (arcs["third"] != arcs["fourth"]))
    if outputs is None and len(short):
        names, places = text.column(short["fourth"])
        is_label = np.array([not _COST.fullmatch(name) for name in names])[places]
        advice = "may be a cost or an output; give the arc two labels and a cost"
        text.check(short, is_label, lambda fields: f"{fields[3]!r} {advice}")


def _labels(
    text: _Text, arcs: np.ndarray, field: str, table: SymbolTable | None
) -> tuple[np.ndarray, SymbolTable | None]:
    """A column of numbers is read as labels, unless the table has them all as names."""
    (names, places), index = text.column(arcs[field]), 2 if field == "third" else 3
    if all(map(is_number, names)) and (table is None or not all(name in table.labels for name in names)):
        return np.array(list(map(int, names)), np.int32)[places], table
    if table is None:
        if all(name.isascii() and name.removeprefix("-").isdecimal() for name in names):
            in_range = np.array(list(map(is_number, names)))[places]
            text.check(arcs, in_range, lambda fields: f"the label {fields[index]} is out of range")
        table = SymbolTable().extended(names)
    labels = np.array([table.label(name) if table.has(name) else -1 for name in names], np.int32)[places]
    text.check(arcs, labels >= 0, lambda fields: f"the symbol table has no {fields[index]!r}")
    return labels, table


def _scores(text: _Text, lines: np.ndarray, bare_width: int) -> np.ndarray:
    costs = np.where(lines["width"] > bare_width, lines["cost"], 0)
    text.check(lines, costs >= -MAX_SCORE, lambda fields: f"{fields[-1]!r} is not a cost")
    return scores_of_costs(costs)


@kernel(_nrt=False)
def _scan(spellings: KeyTable, text: np.ndarray, lines: np.ndarray) -> int:
    """Fill `lines`, and return how many there are."""
    at = count = 0
    while at < len(text):
        line = lines[count]
        at = last = skip_spaces(text, at)
        line.start, line.width = at, 0
        while text[at] != NEWLINE:
            last = at
            if line.width == 0:
                line.source = _read_state(text, at)
            elif line.width == 1:
                line.target = _read_state(text, at)
            elif line.width == 2:
                line.third = read_word(spellings, text, at)[0]
            elif line.width == 3:
                line.fourth = read_word(spellings, text, at)[0]
            at = skip_spaces(text, skip_word(text, at))
            line.width += 1
        line.cost = read_number(text, last)[0]
        at, count = at + 1, count + (line.width > 0)
    return count


@inline(_nrt=False)
def _read_state(text: np.ndarray, at: int) -> int:
    value, end = read_digits(text, at, 0.0)
    return int(value) if text[end] <= SPACE and value <= MAX_LABEL else -1


def render(fst: Fst) -> str:
    if fst.start < 0:
        return ""
    inputs, ilabels = _fields(fst.arcs["ilabel"], fst.input_symbols)
    outputs, olabels = _fields(fst.arcs["olabel"], fst.output_symbols)
    # An output such as 0.5 at the end of a line could pass for a cost.
    is_plain = all(map(is_number, inputs + outputs))
    all_costs = any(map(_COST.fullmatch, outputs)) or (not is_plain and _could_be_costs(outputs))
    names, columns = (
        pack_names(["Infinity", *inputs, *outputs]),
        np.stack([1 + ilabels, 1 + len(inputs) + olabels]),
    )
    room = np.diff(names.offsets)[columns].sum() + 3 * NUMBER_WIDTH * (fst.num_arcs + fst.num_states)
    text = np.empty(room, np.uint8)
    return str(text[: _print(fst.arrays, fst.start, names, columns, all_costs, text)].data, "utf-8")


def _fields(labels: np.ndarray, table: SymbolTable | None) -> tuple[list[str], np.ndarray]:
    """The text of each distinct label, and each arc's place among those."""
    distinct = Numbering()
    places = distinct.number(labels)
    if table is not None and 0 not in table:
        table = SymbolTable({0: EPSILON, **table})
    return [as_field(str(name)) for name in names_of(distinct.keys.tolist(), table)], places


def _could_be_costs(fields: list[str]) -> bool:
    try:
        list(map(float, fields))
    except ValueError:
        return False
    return True


@kernel(_nrt=False)
def _print(
    fst: Arrays, start: int, names: Names, columns: np.ndarray, all_costs: bool, text: np.ndarray
) -> int:
    """Write the start, then the other states, and return the length. `all_costs` writes those of 0 too."""
    at = 0
    for place in range(len(fst.finals)):
        state = start if place == 0 else place - (place <= start)
        for index in range(fst.offsets[state], fst.offsets[state + 1]):
            at = put_byte(text, put_decimal(text, at, state, 0), TAB)
            at = put_decimal(text, at, np.int64(fst.arcs[index].target), 0)
            for side in range(2):
                at = put_name(text, put_byte(text, at, TAB), names, columns[side, index])
            at = _end_line(text, at, names, fst.arcs[index].score, all_costs)
        if fst.finals[state] > -np.inf or fst.offsets[state] == fst.offsets[state + 1]:
            at = _end_line(text, put_decimal(text, at, state, 0), names, fst.finals[state], np.bool_(False))
    return at


@inline(_nrt=False)
def _end_line(text: np.ndarray, at: int, names: Names, score: float, always: bool) -> int:
    if score != 0 or always:
        at = put_byte(text, at, TAB)
        at = put_name(text, at, names, _INFINITY) if score == -np.inf else put_float(text, at, -score)
    return put_byte(text, at, NEWLINE)
