"""Writing ARPA files."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from latticework._jit import inline, kernel
from latticework._threads import core_count, parallel_map
from latticework.io.files import StrPath, atomic_write
from latticework.lm.arpa_reader import LN_10
from latticework.lm.levels import Level

_LINES_A_PIECE = 1 << 15
_DECIMALS = 6
_NUMBER_WIDTH = 16  # more than a tab, a sign, four digits, a point and the decimals
_TAB, _NEWLINE, _SPACE, _MINUS, _POINT, _ZERO = b"\t\n -.0"


class _Spellings(NamedTuple):
    text: np.ndarray  # the words' bytes, end to end
    offsets: np.ndarray  # where each begins, and where the last ends


def write_arpa(path: StrPath, words: Sequence[str], levels: Sequence[Level]) -> None:
    """Write a model, gzipped if the name ends in .gz. Threads format and compress pieces side by side."""
    encoded = [word.encode() for word in words]
    offsets = np.cumsum([0, *map(len, encoded)])
    spellings, lengths = _Spellings(np.frombuffer(b"".join(encoded), np.uint8), offsets), np.diff(offsets)

    def pack(data: bytes | memoryview) -> bytes | memoryview:
        return gzip.compress(data, 4, mtime=0) if Path(path).suffix.lower() == ".gz" else data

    def format_piece(piece: tuple[int, slice]) -> bytes | memoryview:
        order, span = piece
        ngrams, level = _spell_out(levels[:order], span), levels[order - 1]
        text = np.empty(lengths[ngrams].sum() + ngrams.shape[1] * (order + 2 * _NUMBER_WIDTH), np.uint8)
        return pack(
            text[: _format_lines(spellings, ngrams, level.score[span], level.backoff[span], text)].data
        )

    counts = [len(level.word) for level in levels] + [0] * (len(levels) == 1)  # KenLM needs two orders
    with atomic_write(path) as file:
        file.write(pack(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % entry for entry in enumerate(counts, 1))))
        for order, count in enumerate(counts, 1):
            file.write(pack(b"\n\\%d-grams:\n" % order))
            pieces = [(order, slice(at, at + _LINES_A_PIECE)) for at in range(0, count, _LINES_A_PIECE)]
            batch = 8 * core_count()
            for first in range(0, len(pieces), batch):
                file.writelines(parallel_map(format_piece, pieces[first : first + batch]))
        file.write(pack(b"\n\\end\\\n"))


def _spell_out(levels: Sequence[Level], span: slice) -> np.ndarray:
    """The words of some n-grams of the last level, as [order, count] ids."""
    columns, context = [levels[-1].word[span]], levels[-1].context[span]
    for level in reversed(levels[:-1]):
        columns.append(level.word.take(context))
        context = level.context.take(context)
    return np.stack(columns[::-1])


@kernel(_nrt=False)
def _format_lines(
    spellings: _Spellings, ngrams: np.ndarray, scores: np.ndarray, backoffs: np.ndarray, text: np.ndarray
) -> int:
    """Fill `text` with a line for each n-gram, and return its length."""
    at = 0
    for line in range(len(scores)):
        at = _put_number(text, at, scores[line])
        for position in range(len(ngrams)):
            text[at] = _SPACE if position else _TAB
            at += 1
            word = ngrams[position, line]
            for source in range(spellings.offsets[word], spellings.offsets[word + 1]):
                text[np.uint64(at)] = spellings.text[np.uint64(source)]
                at += 1
        if backoffs[line] != 0:
            text[at] = _TAB
            at = _put_number(text, at + 1, backoffs[line])
        text[at] = _NEWLINE
        at += 1
    return at


@inline(_nrt=False)
def _put_number(text: np.ndarray, at: int, natural_log: float) -> int:
    """Write a score as log10, and return its end."""
    digits = np.uint64(abs(natural_log) * (10**_DECIMALS / LN_10) + 0.5)
    text[at] = _MINUS
    at += natural_log < 0
    point, limit = at + 1, np.uint64(10 ** (_DECIMALS + 1))
    while digits >= limit:
        point, limit = point + 1, limit * np.uint64(10)
    digits = _put_digits(text, point + 1, _DECIMALS, digits)
    _put_digits(text, at, point - at, digits)
    text[point] = _POINT
    return point + 1 + _DECIMALS


@inline(_nrt=False)
def _put_digits(text: np.ndarray, at: int, count: int, digits: np.uint64) -> np.uint64:
    """Write the last `count` digits of a number, and return the others."""
    for place in range(count - 1, -1, -1):
        text[np.uint64(at + place)] = np.uint64(_ZERO) + digits % np.uint64(10)
        digits //= np.uint64(10)
    return digits
