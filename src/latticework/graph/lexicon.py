"""L, the FST from phones (or any other units) to words."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from latticework import fst
from latticework.errors import LatticeworkError
from latticework.fst import Fst, SymbolTable
from latticework.graph.grammar import SILENT_MOVES
from latticework.io.lexicon import Lexicon

_DISAMBIGUATION = re.compile(r"#\d+")
# Words begin in _READY. With optional silence they end in _READY or in _PAUSE, and so does _START.
_READY, _PAUSE, _START = 0, 1, 2
_ARC = np.dtype([("source", "i4"), ("target", "i4"), ("unit", "i4"), ("word", "i4"), ("score", "f4")])


class Spelling(NamedTuple):
    """One way to say a word, in labels."""

    word: int
    units: tuple[int, ...]
    score: float = 0.0


def lexicon_fst(
    lexicon: Lexicon,
    words: SymbolTable | None = None,
    *,
    phones: SymbolTable | None = None,
    silence: str | None = None,
    silence_probability: float = 0.5,
    disambiguate: bool = True,
) -> Fst:
    """L for a lexicon: it reads phones, and writes any sequence of words.

    Args:
        words: the words to write, usually G's input symbols; by default all. They are looked up in any
            case, and those that the lexicon lacks are left out.
        phones: the labels of the phones; by default the lexicon's and `silence`, numbered from 1.
        silence: a phone that may come at the start and after each word, with `silence_probability`.
        disambiguate: end homophones and prefixes of other words in #1, #2, and so on. Without that,
            L and its composition with G cannot be determinized.
    """
    if words is None:
        words = SymbolTable().extended(lexicon)
    if phones is None:
        phones = SymbolTable().extended([*([silence] if silence else []), *lexicon.phones])
    entries = [
        (label, entry)
        for label, word in words.items()
        if label and word not in SILENT_MOVES
        for entry in lexicon.lookup(word)
        if entry.probability > 0
    ]
    if not entries:
        raise LatticeworkError(f"the lexicon has none of the grammar's words, such as {_sample(words)}")
    labels = {
        phone: phones.label(phone) for phone in {phone for _, entry in entries for phone in entry.phones}
    }
    scores = np.log([entry.probability for _, entry in entries]).tolist()
    spellings = [
        Spelling(word, tuple(map(labels.__getitem__, entry.phones)), score)
        for (word, entry), score in zip(entries, scores, strict=True)
    ]
    pause = phones.label(silence) if silence else None
    return spelling_fst(spellings, phones, words, pause, silence_probability, disambiguate)


def spelling_fst(
    spellings: Sequence[Spelling],
    units: SymbolTable,
    words: SymbolTable,
    silence: int | None = None,
    silence_probability: float = 0.5,
    disambiguate: bool = True,
) -> Fst:
    """L from spellings in labels. Its input symbols are `units`, followed by #0, #1, and so on.

    Each of G's silent moves passes through on a disambiguation symbol of its own: #0 on #0.
    """
    if not 0 <= silence_probability <= 1:
        raise LatticeworkError(f"the probability of silence must be from 0 to 1, not {silence_probability}")
    if reserved := [name for name in units.values() if _DISAMBIGUATION.fullmatch(name)]:
        raise LatticeworkError(f"{reserved[0]} cannot be a phone: it is the name of a disambiguation symbol")
    if not spellings or not all(spelling.units and min(spelling.units) > 0 for spelling in spellings):
        raise LatticeworkError("L needs words, and each must be spelled with one or more units, none epsilon")
    if silence is not None:
        spellings = [*spellings, Spelling(0, (silence,))]
    sequences = [spelling.units for spelling in spellings]
    marks = _disambiguation_marks(sequences) if disambiguate else [0] * len(sequences)
    first_mark = max(units, default=0) + 1
    sequences = [
        (*each, first_mark + mark) if mark else each for each, mark in zip(sequences, marks, strict=True)
    ]
    moves = [words.label(move) for move in SILENT_MOVES if move in words.labels]
    move_marks = [0, max(marks) + 1][: len(moves)]
    units = units.extended(f"#{mark}" for mark in range(max(marks + move_marks) + 1))

    arcs, num_states = _chains(spellings, sequences)
    loops = [
        (_READY, _READY, first_mark + mark, move, 0.0) for mark, move in zip(move_marks, moves, strict=True)
    ]
    parts = [arcs] if silence is None else _with_silence(arcs, len(sequences[-1]), silence_probability)
    arcs = np.concatenate([*parts, np.array(loops, _ARC)])
    finals = np.where(np.arange(num_states) == _READY, 0, -np.inf)
    start = _READY if silence is None else _START
    columns = arcs["source"], arcs["target"], arcs["unit"], arcs["word"], arcs["score"]
    return fst.connect(Fst.from_arrays(*columns, finals, start, units, words))


def erase_disambiguation(graph: Fst) -> Fst:
    """Make epsilons of the inputs #0, #1, and so on, once determinization is done with them."""
    names = graph.input_symbols or SymbolTable()
    return fst.relabel(graph, {label: 0 for label, name in names.items() if _DISAMBIGUATION.fullmatch(name)})


def _disambiguation_marks(sequences: Sequence[tuple[int, ...]]) -> list[int]:
    """0 for a sequence that is unique and begins no other; for the rest 1, 2, ... among equal ones."""
    counts = Counter(sequences)
    prefixes = {short for short, long in pairwise(sorted(counts)) if long[: len(short)] == short}
    used = {sequence: 0 for sequence, count in counts.items() if count > 1 or sequence in prefixes}
    marks = []
    for sequence in sequences:
        if sequence in used:
            used[sequence] += 1
        marks.append(used.get(sequence, 0))
    return marks


def _chains(spellings: Sequence[Spelling], sequences: Sequence[tuple[int, ...]]) -> tuple[np.ndarray, int]:
    """A loop through _READY for each sequence, with the word and its score on the first arc."""
    lengths = np.array([len(sequence) for sequence in sequences])
    lasts = lengths.cumsum() - 1
    firsts = lasts - lengths + 1
    arcs = np.zeros(lengths.sum(), _ARC)
    arcs["unit"] = np.fromiter(chain.from_iterable(sequences), np.int32, len(arcs))
    arcs["word"][firsts] = [spelling.word for spelling in spellings]
    arcs["score"][firsts] = [spelling.score for spelling in spellings]
    arcs["source"] = _START + np.arange(len(arcs))
    arcs["target"] = arcs["source"] + 1
    arcs["source"][firsts] = arcs["target"][lasts] = _READY
    return arcs, _START + len(arcs) + 1


def _with_silence(arcs: np.ndarray, silence_length: int, probability: float) -> list[np.ndarray]:
    """Make the last chain leave _PAUSE, and let each other arc into _READY go there instead."""
    arcs, pause = arcs[:-silence_length], arcs[-silence_length:]
    pause["source"][0] = _PAUSE
    arcs = np.append(arcs, np.array([(_START, _READY, 0, 0, 0.0)], _ARC))
    ending = arcs["target"] == _READY
    pausing = arcs[ending]
    pausing["target"] = _PAUSE
    with np.errstate(divide="ignore"):
        pausing["score"] += np.log(probability)
        arcs["score"][ending] += np.log1p(-probability)
    return [arcs, pausing, pause]


def _sample(words: SymbolTable) -> str:
    return ", ".join([repr(word) for word in words.values() if word[:1] not in "<#"][:3])
