"""Reading ARPA files. Memory follows what a file holds, never what its header claims."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from latticework._kernels.containers import KeyTable
from latticework._kernels.jit import kernel
from latticework._kernels.scanning import NEWLINE, SPACE, Spellings, read_number, read_word, skip_spaces
from latticework._runtime.files import StrPath, open_bytes, read_blocks
from latticework._runtime.threads import read_ahead
from latticework.errors import FileError
from latticework.lm.levels import BOS, EOS, MAX_NGRAMS, MAX_ORDER, UNK, Level, Section, link_sections

LN_10 = math.log(10)
# Prose before the header may mention the marks, so only the whole pattern counts.
_HEADER = re.compile(
    rb"^[ \t]*\\data\\\s*\n((?:[ \t]*ngram[ \t]+\d{1,9}[ \t]*=[ \t]*\d{1,18}\s*\n)+)", re.MULTILINE
)
# The log10 scores of the marks that a file leaves out. The one for unknown words is KenLM's.
_MISSING_MARKS = {UNK: -100.0, BOS: -99.0, EOS: 0.0}
_LOWEST = -1000.0  # log10; it stands for -inf, so that sums and differences of scores stay finite
_FIRST_WORDS = 1 << 14
_LONGEST_LINE = 1_000_000
_BACKSLASH = ord("\\")
_SPACES = bytes(range(SPACE + 1))  # as the kernel sees them

_NO_FAULT, _BAD_SCORE, _POSITIVE, _TOO_FEW_WORDS, _NO_UNIGRAM, _BAD_BACKOFF = range(6)
_FAULTS = {
    _BAD_SCORE: "a {order}-gram must begin with its log probability",
    _POSITIVE: "a log probability cannot be above 0",
    _TOO_FEW_WORDS: "too few words for a {order}-gram",
    _NO_UNIGRAM: "a word of this {order}-gram is not among the 1-grams",
    _BAD_BACKOFF: "only a back-off weight may follow the words of a {order}-gram",
}


def read_arpa(path: StrPath, encoding: str) -> tuple[list[str], list[Level]]:
    """The words and the n-grams of a file. `<s>`, `</s>` and `<unk>` are always among the words."""
    _refuse_binary(path)
    reader = _Reader(path, encoding)
    counts = reader.read_header()
    unigrams = reader.read_unigrams(counts[0])
    words, unigrams = _complete_marks(reader.words, unigrams)
    # One thread parses while another links, so the n-grams are never all held spelled out.
    return words, link_sections(unigrams, read_ahead(reader.read_rest(counts)), counts)


def _refuse_binary(path: StrPath) -> None:
    if Path(path).is_file():  # a pipe cannot be read twice
        with open_bytes(path) as file:
            if file.read(7) == b"mmap lm":
                raise FileError(path, "it is a KenLM binary; give the ARPA file that it was built from")


def _complete_marks(words: list[str], unigrams: Section) -> tuple[list[str], Section]:
    """Respell marks that are in upper case, and add those that are missing."""
    present = set(words)
    for mark, score in _MISSING_MARKS.items():
        if mark in present:
            continue
        if mark.upper() in present:
            words[words.index(mark.upper())] = mark
        else:
            added = np.int32([[len(words)]]), np.float32([score * LN_10]), np.float32([0])  # type: ignore[arg-type]
            unigrams = Section(*map(np.concatenate, zip(unigrams, added, strict=True)))
            words.append(mark)
    return words, unigrams


class _Reader:
    """A position in an ARPA file, and the words met so far."""

    def __init__(self, path: StrPath, encoding: str) -> None:
        self.words: list[str] = []
        self._path = path
        self._blocks = (block.encode() for block in read_ahead(read_blocks(path, encoding, _LONGEST_LINE)))
        self._block, self._at, self._line = next(self._blocks, b""), 0, 1
        self._spellings = Spellings(_FIRST_WORDS)
        self._word_ids = np.empty(0, np.int32)  # by spelling number; -1 where that is no word

    def read_header(self) -> list[int]:
        """How many n-grams of each order the file claims."""
        header = _HEADER.search(self._block)
        if header is None:
            raise FileError(self._path, "it is not an ARPA file: no \\data\\ line with 'ngram 1=' after it")
        self._at, self._line = header.end(), self._block.count(b"\n", 0, header.end()) + 1
        numbers = list(map(int, re.findall(rb"\d+", header[1])))
        orders, counts = numbers[::2], numbers[1::2]
        if orders != list(range(1, len(orders) + 1)):
            raise self._error("the header's orders must run 1, 2, 3 and so on")
        if counts[0] == 0:
            raise self._error("the model has no words")
        if len(counts) > MAX_ORDER or sum(counts) > MAX_NGRAMS:
            raise FileError(
                self._path, f"it is past the limit of order {MAX_ORDER} or {MAX_NGRAMS:,} n-grams"
            )
        return counts

    def peek_line(self) -> str | None:
        """Move to the next line that is not blank, and return it. None is the end of the file."""
        while self._has_text():
            first = len(self._block) - len(self._block[self._at :].lstrip(_SPACES))
            start = max(self._block.rfind(b"\n", self._at, first) + 1, self._at)
            self._at, self._line = start, self._line + self._block.count(b"\n", self._at, start)
            if first < len(self._block):
                return self._block[first : self._block.index(b"\n", first)].rstrip(_SPACES).decode()
        return None

    def expect(self, mark: str) -> None:
        """Move past a line that must be this mark."""
        if self.peek_line() != mark:
            raise self._error(f"expected {mark}")
        self._at, self._line = self._block.index(b"\n", self._at) + 1, self._line + 1

    def read_unigrams(self, count: int) -> Section:
        section = Section(*map(np.concatenate, zip(*self._read_section(1, count), strict=True)))
        self._name_words(section.words[:, 0])
        section.words[:] = self._word_ids[section.words]
        return section

    def read_rest(self, counts: list[int]) -> Iterator[Section]:
        """The longer n-grams, in parts."""
        for order, count in enumerate(counts[1:], 2):
            yield from self._read_section(order, count)
        self.expect("\\end\\")

    def _read_section(self, order: int, count: int) -> Iterator[Section]:
        """The n-grams up to the next mark, which must be as many as the header said."""
        if count or self.peek_line() == f"\\{order}-grams:":
            self.expect(f"\\{order}-grams:")
        found = 0
        while found <= count and self._is_at_entry():
            part = self._read_entries(order)
            found += len(part.score)
            yield part
        if found != count:
            more = "at least " * self._is_at_entry()
            raise self._error(f"the header promises {count} {order}-grams, and there are {more}{found}")

    def _is_at_entry(self) -> bool:
        return not (self.peek_line() or "\\").startswith("\\")

    def _read_entries(self, order: int) -> Section:
        text = np.frombuffer(self._block, np.uint8)
        room = (len(text) - self._at) // (2 * order + 2) + 1  # a field and its space take two bytes at least
        part = Section(np.empty((room, order), np.int32), *np.empty((2, room), np.float32))
        self._at, lines, count, fault = self._spellings.call(
            _parse_entries, text, self._at, self._word_ids, *part
        )
        self._line += lines
        if fault:
            raise self._error(_FAULTS[fault].format(order=order))
        return Section(*(array[:count].copy() for array in part))

    def _name_words(self, numbers: np.ndarray) -> None:
        distinct = list(dict.fromkeys(numbers.tolist()))
        self.words = self._spellings.spell(distinct)
        self._word_ids = np.full(len(self._spellings), -1, np.int32)
        self._word_ids[distinct] = np.arange(len(distinct))

    def _has_text(self) -> bool:
        if self._at == len(self._block):
            self._block, self._at = next(self._blocks, b""), 0
        return bool(self._block)

    def _error(self, cause: str) -> FileError:
        """The error for the current line. A fault in the last line means that the rest is missing."""
        line = self._line
        text = self.peek_line()
        if text is None:
            return FileError(self._path, f"the file is cut short: {cause}", line - 1)
        self.expect(text)
        if text != "\\end\\" and self.peek_line() is None:
            cause = f"the file is cut short: {cause}"
        shown = "".join(letter if letter.isprintable() else " " for letter in text[:60])
        return FileError(self._path, f"{cause} (at '{shown}')", line)


@kernel(_nrt=False)
def _parse_entries(
    spellings: KeyTable,
    text: np.ndarray,
    at: int,
    word_ids: np.ndarray,
    words: np.ndarray,
    scores: np.ndarray,
    backoffs: np.ndarray,
) -> tuple[int, int, int, int]:
    """Parse lines up to a mark, a fault or the end of `text`, whose last byte is a newline.

    Return the start of the first line not taken, the lines and the n-grams taken, and the fault.
    Unigrams get spelling numbers in `words`, and longer n-grams get word ids.
    """
    order = words.shape[1]
    lines = count = 0
    while at < len(text):
        line_start, at = at, skip_spaces(text, at)
        if text[at] == _BACKSLASH:
            return line_start, lines, count, _NO_FAULT
        if text[at] != NEWLINE:
            score, at = read_number(text, at)
            if not score <= 1e-5:  # NaN too; some writers round a probability of 1 upwards
                return line_start, lines, count, _POSITIVE if score > 0 else _BAD_SCORE
            for position in range(order):
                word, at = read_word(spellings, text, skip_spaces(text, at))
                if word < 0:
                    return line_start, lines, count, _TOO_FEW_WORDS
                if order > 1:
                    word = word_ids[word] if word < len(word_ids) else -1
                if word < 0:
                    return line_start, lines, count, _NO_UNIGRAM
                words[count, position] = word
            backoff, at = 0.0, skip_spaces(text, at)
            if text[at] != NEWLINE:
                backoff, at = read_number(text, at)
                at = skip_spaces(text, at)
            if text[at] != NEWLINE or not backoff < -_LOWEST:
                return line_start, lines, count, _BAD_BACKOFF
            scores[count], backoffs[count] = max(score, _LOWEST) * LN_10, max(backoff, _LOWEST) * LN_10
            count += 1
        at, lines = at + 1, lines + 1
    return at, lines, count, _NO_FAULT
