"""Writing ARPA files."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.printing import (
    NUMBER_WIDTH,
    TAB,
    Names,
    pack_names,
    put_byte,
    put_decimal,
    put_name,
)
from latticework._kernels.scanning import NEWLINE, SPACE
from latticework._runtime.files import StrPath, atomic_write
from latticework._runtime.threads import core_count, parallel_map
from latticework.lm.arpa_reader import LN_10
from latticework.lm.levels import Level

_LINES_A_PIECE = 1 << 15
_DECIMALS = 6


def write_arpa(path: StrPath, words: Sequence[str], levels: Sequence[Level]) -> None:
    """Write a model, gzipped if the name ends in .gz. Threads format and compress pieces side by side."""
    names = pack_names(words)
    lengths = np.diff(names.offsets)

    def pack(data: bytes | memoryview) -> bytes | memoryview:
        return gzip.compress(data, 4, mtime=0) if Path(path).suffix.lower() == ".gz" else data

    def format_piece(piece: tuple[int, slice]) -> bytes | memoryview:
        order, span = piece
        ngrams, level = _spell_out(levels[:order], span), levels[order - 1]
        text = np.empty(lengths[ngrams].sum() + ngrams.shape[1] * (order + 2 * NUMBER_WIDTH), np.uint8)
        return pack(text[: _format_lines(names, ngrams, level.score[span], level.backoff[span], text)].data)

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
    names: Names, ngrams: np.ndarray, scores: np.ndarray, backoffs: np.ndarray, text: np.ndarray
) -> int:
    """Fill `text` with a line for each n-gram, and return its length."""
    at = 0
    for line in range(len(scores)):
        at = _put_log10(text, at, scores[line])
        for position in range(len(ngrams)):
            at = put_name(text, put_byte(text, at, SPACE if position else TAB), names, ngrams[position, line])
        if backoffs[line] != 0:
            at = _put_log10(text, put_byte(text, at, TAB), backoffs[line])
        at = put_byte(text, at, NEWLINE)
    return at


@inline(_nrt=False)
def _put_log10(text: np.ndarray, at: int, score: float) -> int:
    return put_decimal(text, at, int(np.rint(score * (10**_DECIMALS / LN_10))), _DECIMALS)
