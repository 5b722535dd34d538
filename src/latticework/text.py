"""What a word is, in English, Chinese and mixed text."""

import re
import unicodedata
from collections.abc import Iterable

_HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_WIDE_MARKS = "\u3001-\u303f\uff01-\uff65"
_OPENERS = "“‘(\\[{（［｛〈《「『【〔〖"
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
_UNSPACED = re.compile(f"[{_HAN}{_WIDE_MARKS}]")
# Opening marks go with the word after them, and all other marks with the word before.
_WORD = re.compile(
    f"[{_OPENERS}\"']*[{_HAN}][^\\w\\s{_OPENERS}$¥￥€£]*"
    f"|[{_OPENERS}]*[^\\s{_HAN}，。！？；、（《「『【]+(?:[，。！？；、][^\\w\\s{_OPENERS}]*)?(?<![{_OPENERS}])"
    f"|[^\\s{_HAN}]+"
)
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_PLAIN_WORD = re.compile(f"[{_HAN}]|[^\\s{_HAN}']+(?:'[^\\s{_HAN}']+)*")


def is_han(text: str) -> bool:
    """Whether the text holds a Chinese character."""
    return _HAN_CHARACTER.search(text) is not None


def word_spans(text: str) -> list[tuple[int, int]]:
    """The offsets of each word as written. A Chinese character is a word. Only white space is left out."""
    return [match.span() for match in _WORD.finditer(text)]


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
