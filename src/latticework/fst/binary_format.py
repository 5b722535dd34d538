"""OpenFst's binary files: vector and const FSTs, with standard or log arcs."""

import struct
from collections.abc import Iterator
from typing import IO

import numpy as np

from latticework._kernels.jit import kernel
from latticework.errors import LatticeworkError
from latticework.fst.arrays import ARC, Arrays, check_size, concatenated
from latticework.fst.core import Fst
from latticework.fst.semiring import MAX_SCORE, Semiring, scores_of_costs
from latticework.fst.symbols import SymbolTable
from latticework.io.lists import LONGEST_ENTRY, MAX_LINES

MAGIC = struct.pack("<i", 2125659606)
_SYMBOLS_MAGIC = 2125658996
_HEADER = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
_VERSION = 2
_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS, _IS_ALIGNED = 1, 2, 4
_ALIGNMENT = 16
_PROPERTIES = {"vector": 3, "const": 1}  # expanded, and mutable; OpenFst works out the rest
_CONST_STATE = np.dtype(
    [
        ("cost", "<f4"),
        ("first", "<u4"),
        ("arcs", "<u4"),
        ("input_epsilons", "<u4"),
        ("output_epsilons", "<u4"),
    ]
)
# In 32-bit words. A vector FST has for each state a cost and a 64-bit count, and then its arcs.
_STATE_WORDS, _ARC_WORDS = 3, 4
_BLOCK = 1 << 22  # bytes
_DAMAGED = "the FST is damaged or cut short"


class _Reader:
    """Memory follows what the file holds, and never what it claims."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.position = file, len(MAGIC)

    def take(self, size: int) -> bytes:
        data = self.file.read(size) if 0 <= size <= LONGEST_ENTRY else None
        if data is None or len(data) < size:
            raise LatticeworkError(_DAMAGED)
        self.position += size
        return data

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little", signed=True)

    def string(self) -> str:
        try:
            return self.take(self.number(4)).decode()
        except UnicodeError:
            raise LatticeworkError(f"{_DAMAGED}, or its symbols are not UTF-8") from None

    def records(self, dtype: np.dtype, count: int, aligned: bool) -> np.ndarray:
        self.take(-self.position % _ALIGNMENT if aligned else 0)
        records = np.empty(max(count, 0), dtype)  # its pages cost nothing until they are filled
        data = records.view(np.uint8)
        for start in range(0, len(data), _BLOCK):
            block = data[start : start + _BLOCK]
            if self.file.readinto(block.data) < len(block):  # type: ignore[attr-defined]
                raise LatticeworkError(_DAMAGED)
        self.position += len(data)
        return records

    def symbols(self) -> SymbolTable:
        if self.number(4) != _SYMBOLS_MAGIC:
            raise LatticeworkError(_DAMAGED)
        self.string()
        _, size = self.number(8), self.number(8)
        if size > MAX_LINES:
            raise LatticeworkError(f"{_DAMAGED}, or a table has over {MAX_LINES:,} symbols")
        names = {}
        for _ in range(size):
            name = self.string()
            names[self.number(8)] = name
        return SymbolTable(names)


def decode(file: IO[bytes]) -> Fst:
    """Read what follows `MAGIC`."""
    reader = _Reader(file)
    kind, arc_type = reader.string(), reader.string()
    version, flags, _, start, num_states, num_arcs = _HEADER.unpack(reader.take(_HEADER.size))
    if kind not in _PROPERTIES:
        raise LatticeworkError(f"it is a {kind[:40]!r} FST; convert it with fstconvert --fst_type=vector")
    if arc_type not in ("standard", "log"):
        raise LatticeworkError(f"its arcs are of type {arc_type[:40]!r}, and only standard and log are read")
    if version != _VERSION and (kind, version) != ("const", 1):
        raise LatticeworkError(f"it has {kind} format {version}, and this release reads format {_VERSION}")
    check_size(num_states, "states")
    inputs = reader.symbols() if flags & _HAS_INPUT_SYMBOLS else None
    outputs = reader.symbols() if flags & _HAS_OUTPUT_SYMBOLS else None
    if kind == "vector":
        offsets, arcs, costs = _decode_vector(file, num_states)
    else:
        is_aligned = version == 1 or flags & _IS_ALIGNED
        offsets, arcs, costs = _decode_const(reader, num_states, num_arcs, is_aligned)
    _turn_costs(arcs)
    return Fst(offsets, arcs, scores_of_costs(costs), start, inputs, outputs)


@kernel(_nrt=False)
def _turn_costs(arcs: np.ndarray) -> None:
    """`scores_of_costs`, in place."""
    for arc in arcs:
        arc.score = -np.inf if arc.score > MAX_SCORE else 0 - arc.score


def _decode_vector(file: IO[bytes], num_states: int) -> Arrays:
    """`num_states` is -1 in a file that was written to a pipe."""
    body, end, found = bytearray(), 0, 0
    while block := file.read(_BLOCK):
        body += block
        end, found = _skip_states(np.frombuffer(body, "<i4", len(body) // 4), end, found)
        if end < 0 or 0 <= num_states < found:
            raise LatticeworkError(_DAMAGED)
        check_size(found, "states")
        check_size((end - _STATE_WORDS * found) // _ARC_WORDS, "arcs")
    if 4 * end != len(body) or num_states not in (found, -1):
        raise LatticeworkError(_DAMAGED)
    words, offsets, costs = (
        np.frombuffer(body, "<i4"),
        np.zeros(found + 1, np.int32),
        np.empty(found, np.int32),
    )
    _gather_arcs(words, offsets, costs)
    return Arrays(offsets, words[: _ARC_WORDS * offsets[-1]].view(ARC), costs.view(np.float32))


@kernel(_nrt=False)
def _skip_states(words: np.ndarray, position: int, count: int) -> tuple[int, int]:
    """Count on the states that begin within `words`. Returns the word after them, or -1, and the count."""
    while position + _STATE_WORDS <= len(words):
        if words[position + 1] < 0 or words[position + 2] != 0:
            return -1, count
        position, count = position + _STATE_WORDS + _ARC_WORDS * words[position + 1], count + 1
    return position, count


@kernel(_nrt=False)
def _gather_arcs(words: np.ndarray, offsets: np.ndarray, costs: np.ndarray) -> None:
    """Take the states out of `words`, and close the gaps between the arcs."""
    position = 0
    for state in range(len(costs)):
        costs[state], offsets[state + 1] = words[position], offsets[state] + words[position + 1]
        position += _STATE_WORDS
        for place in range(_ARC_WORDS * offsets[state], _ARC_WORDS * offsets[state + 1]):
            words[np.uint64(place)] = words[np.uint64(position)]
            position += 1


def _vector_layout(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The word at which each state begins, and the mask of the words that belong to arcs."""
    heads = _STATE_WORDS * np.arange(len(offsets)) + _ARC_WORDS * offsets.astype(np.int64)
    is_arc = np.ones(heads[-1], bool)
    for word in range(_STATE_WORDS):
        is_arc[heads[:-1] + word] = False
    return heads[:-1], is_arc


def _decode_const(reader: _Reader, num_states: int, num_arcs: int, aligned: bool) -> Arrays:
    check_size(num_arcs, "arcs")
    states = reader.records(_CONST_STATE, num_states, aligned)
    offsets = np.append(states["first"].view(np.int32), np.int32(max(num_arcs, -1)))
    if num_states < 0 or offsets[0] or not np.array_equal(np.diff(offsets), states["arcs"].view(np.int32)):
        raise LatticeworkError(_DAMAGED)
    return Arrays(offsets, reader.records(ARC, num_arcs, aligned), states["cost"].copy())


def encode(fst: Fst, kind: str, semiring: Semiring) -> Iterator[bytes | memoryview]:
    """The pieces of a file."""
    tables = {_HAS_INPUT_SYMBOLS: fst.input_symbols, _HAS_OUTPUT_SYMBOLS: fst.output_symbols}
    present = {flag: table for flag, table in tables.items() if table is not None}
    yield MAGIC + _string(kind) + _string("log" if semiring.sums else "standard")
    sizes = fst.start, fst.num_states, fst.num_arcs
    yield _HEADER.pack(_VERSION, sum(present), _PROPERTIES[kind], *sizes)
    yield from map(_encode_symbols, present.values())
    arcs = concatenated(fst.arcs)
    arcs["score"] = 0 - arcs["score"]
    if kind == "vector":
        heads, is_arc = _vector_layout(fst.offsets)
        words = np.zeros(len(is_arc), "<i4")
        words[heads], words[heads + 1] = (0 - fst.finals).view(np.int32), np.diff(fst.offsets)
        words[is_arc] = arcs.view(np.int32)
        yield words.data
    else:
        states = np.empty(fst.num_states, _CONST_STATE)
        states["cost"], states["first"], states["arcs"] = (
            0 - fst.finals,
            fst.offsets[:-1],
            np.diff(fst.offsets),
        )
        for field, labels in ("input_epsilons", arcs["ilabel"]), ("output_epsilons", arcs["olabel"]):
            states[field] = np.bincount(fst.sources[labels == 0], minlength=fst.num_states)
        yield from (states.view(np.int32).data, arcs.view(np.int32).data)


def _string(text: str) -> bytes:
    return struct.pack("<i", len(data := text.encode())) + data


def _encode_symbols(table: SymbolTable) -> bytes:
    counts = struct.pack("<qq", max(table, default=-1) + 1, len(table))
    entries = b"".join(_string(name) + struct.pack("<q", label) for label, name in table.items())
    return struct.pack("<i", _SYMBOLS_MAGIC) + _string("symbols") + counts + entries
