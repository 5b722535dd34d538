"""What a word is, in English, Chinese and mixed text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import pairwise

_HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_WIDE_MARKS = "\u3001-\u303f\uff01-\uff65"
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
_UNSPACED = re.compile(f"[{_HAN}{_WIDE_MARKS}]")
_CHUNK = re.compile(r"\S+")
# Among Chinese characters, letters and digits form one word across the likes of "3.5", "Wi-Fi" and "it's".
_CORE = re.compile(f"[{_HAN}]|[^\\W{_HAN}]+(?:[-+.,:/&@'’．\u0300-\u036f]+[^\\W{_HAN}]+)*")
# A straight quote opens if a colon comes before it.
_OPENER = re.compile("[“‘(\\[{（［｛〈《「『【〔〖$¥￥€£]|(?<=[:：])[\"']")
_CLOSERS = "\"'”’»)]}）］｝〉》」』】〕〗*_"
_STOPS = tuple(".!?…。！？｡؟।")
_PAUSE_MARKS = tuple(",;:—–-，、；：")
_TRAILING_MARKS = re.compile("[.!?…。！？,;:，；：”»)）]+")
_ABBREVIATION = re.compile(
    r"\W*(?:(?i:mrs?|ms|dr|prof|st|mt|jr|sr|rev|gen|capt|col|lt|sgt|vs|etc|inc|ltd|cf|fig|vol|pp?)|[A-HJ-Z]|(?:\w\.)+[^\W\d])\."
)
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_PLAIN_WORD = re.compile(f"[{_HAN}]|[^\\s{_HAN}']+(?:'[^\\s{_HAN}']+)*")


def is_han(text: str) -> bool:
    """Whether the text holds a Chinese character."""
    return _HAN_CHARACTER.search(text) is not None


def is_abbreviation(word: str) -> bool:
    """Whether the word ends in a full stop that need not end a sentence."""
    return _ABBREVIATION.fullmatch(word) is not None


def word_spans(text: str) -> list[tuple[int, int]]:
    """The offsets of each word as written. Only white space is left out.

    A Chinese character is a word. Opening marks go with the word after them, and others with the one before.
    """
    chunks = [match.span() for match in _CHUNK.finditer(text)]
    if not is_han(text):
        return chunks
    return [span for start, end in chunks for span in pairwise([start, *_cuts(text, start, end), end])]


def _cuts(text: str, start: int, end: int) -> Iterator[int]:
    """Where new words begin inside a stretch of text that has no white space."""
    if _HAN_CHARACTER.search(text, start, end):
        for before, after in pairwise(_CORE.finditer(text, start, end)):
            opener = _OPENER.search(text, before.end(), after.start())
            yield (opener or after).start()


class Break(IntEnum):
    """How firmly a text parts two words."""

    NONE = 0
    CLAUSE = 1
    SENTENCE = 2


def breaks(text: str, spans: Sequence[tuple[int, int]]) -> list[Break]:
    """The break after each of these words. An empty line ends a sentence, and a line's end a clause."""
    found = [_break(text[a:b], text[b:c], text[c:d]) for (a, b), (c, d) in pairwise(spans)]
    return [*found, Break.SENTENCE][: len(spans)]


def _break(word: str, space: str, following: str) -> Break:
    if space.count("\n") > 1:
        return Break.SENTENCE
    bare = word.rstrip(_CLOSERS)
    if _TRAILING_MARKS.fullmatch(following):  # as in "Quoi ?"
        return Break.NONE
    if bare.endswith(_STOPS) and not is_abbreviation(word):
        runs_on = following[0].islower() and (bare != word or bare.endswith(("..", "…")))  # "Why?" he said
        return Break.CLAUSE if runs_on and not is_han(word) else Break.SENTENCE
    return Break.CLAUSE if "\n" in space or bare.endswith(_PAUSE_MARKS) else Break.NONE


def join_words(words: Iterable[str]) -> str:
    """Put spaces between words, except between two Chinese ones."""
    parts: list[str] = []
    after_unspaced = False
    for word in words:
        unspaced = not word.isascii() and _UNSPACED.search(word) is not None
        parts += [word] if not parts or (unspaced and after_unspaced) else [" ", word]
        after_unspaced = unspaced
    return "".join(parts)


class _PunctuationToSpace(dict[int, int]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> int:
        kind = unicodedata.category(chr(code))
        self[code] = ord(" ") if kind[0] == "P" and chr(code) not in "'%&@#" else code
        return self[code]


_PUNCTUATION_TO_SPACE = _PunctuationToSpace({0xAD: None, 0x200B: None, 0xFEFF: None})  # type: ignore[dict-item]


def plain_words(text: str) -> list[str]:
    """The words without punctuation, in their own case. Apostrophes inside a word stay, as straight ones."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES))
    return _PLAIN_WORD.findall(text.translate(_PUNCTUATION_TO_SPACE))
