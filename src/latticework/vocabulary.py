"""The tokens of a CTC model, and how they form words."""

import codecs
import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from latticework.errors import LatticeworkError
from latticework.text import case_language, is_unspaced, join_words, lower_case, upper_case

_DELIMITERS = ("|", " ", "<space>")
_WORD_MARK = "▁"
_GOES_ON = re.compile("##[^#]")  # WordPiece marks the pieces that do not begin a word
_BLANK_NAMES = ("", "<pad>", "[pad]", "<blank>", "<blk>")
_SPECIAL = re.compile(r"<.+>|\[.+\]|⁇")
_BYTE = re.compile("<0x([0-9A-Fa-f]{2})>")
_STOPS = (".", ",", "。", "，")

# In a text with a NUL before each word's first letter: the marks that go with that word, not the one before.
_OPENERS = r"[(\[{¿¡“‘„‚«（［｛〈《「『【〔]"
_OPENING = re.compile(rf"((?<= )(?:{_OPENERS}[^\w\0]*|[^\w\s\0]+)|{_OPENERS}[^\w\s\0]*)\0")
_NUL = np.array(["\0"], object)  # as a plain string, NumPy would take it for padding
_SPACES = re.compile("  +")


class Grouping(NamedTuple):
    """The words of a sequence of tokens.

    Attributes:
        words: as they are written, with their punctuation.
        letters: the places in the sequence of the tokens that are said, as punctuation is not.
        bounds: [words + 1]; word i has `letters[bounds[i] : bounds[i + 1]]`.
    """

    words: list[str]
    letters: np.ndarray
    bounds: np.ndarray


class Vocabulary:
    """A token for each column of the scores: letters with "|" or " ", pieces with "▁" or "##", or Chinese.

    Tokens such as `<0xE4>` are bytes of UTF-8, as in SentencePiece's byte fallback.

    Attributes:
        tokens: as given, in a list or as a mapping to their columns.
        blank: the column of the CTC blank. By default 0, unless that token is text and another is named
            as a blank is: "", `<pad>`, `<blank>` or `<blk>`.
        pieces: the text that each token adds. Empty for the blank, delimiters, specials such as `<unk>`,
            and `bytes`.
        bytes: the value of each token that is a part of a character, by its column.
        is_punctuated: whether it writes stops or commas. If not, a colon or a capital may be a letter.
        is_mark: bool [V]; the token is punctuation, which belongs to a word and takes no time.
        starts_word: bool [V]; the token closes the word before it (a delimiter, "▁…", Chinese or kana).
        ends_word: bool [V]; the token closes its own word too (Chinese or kana).
    """

    def __init__(self, tokens: Iterable[str], blank: int | None = None) -> None:
        self.tokens = tuple(tokens) if isinstance(tokens, Iterable) else ()
        if len(self.tokens) < 2 or not all(issubclass(kind, str) for kind in set(map(type, self.tokens))):
            raise LatticeworkError("a vocabulary is a list of strings: the blank and at least one token")
        if isinstance(tokens, Mapping):
            if set(tokens.values()) != set(range(len(self))):
                raise LatticeworkError(f"the tokens must map to the columns 0 to {len(self) - 1}, each once")
            self.tokens = tuple(sorted(tokens, key=tokens.__getitem__))
        blank = _named_blank(self.tokens) if blank is None else blank
        if not isinstance(blank, int | np.integer) or not -len(self) <= blank < len(self):
            raise LatticeworkError(f"the blank is {blank!r}, not an index into the {len(self)} tokens")
        self.blank = int(blank) % len(self)

        texts, self.bytes = _texts(self.tokens, self.blank)
        self.pieces = tuple([text.removeprefix(" ") for text in texts])
        self.is_punctuated = any(stop in self.pieces for stop in _STOPS)
        self._texts = np.array(texts, object)
        self._is_said, self.is_mark, self.starts_word, self.ends_word = self._roles(texts, self.pieces)
        self._is_byte = np.zeros(len(self), bool)
        self._is_byte[list(self.bytes)] = True

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], blank: int | None = None, *, language: str | None = None
    ) -> "Vocabulary":
        """Read tokens.txt, vocab.txt, vocab.json, tokenizer.json, or SentencePiece's .vocab or .model.

        Args:
            blank: its column. By default the one that the file names, or else a new last one, as in NeMo.
            language: picks from a vocab.json that has a vocabulary for each language.
        """
        from latticework.token_files import read_tokens

        return cls(*read_tokens(Path(path), blank, language))

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)} tokens, blank={self.blank})"

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two vocabularies exactly when their tokens and blank are."""
        return hashlib.sha256(json.dumps([self.tokens, self.blank]).encode()).hexdigest()[:16]

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """Every character that some token writes by itself."""
        return frozenset("".join(self.pieces))

    @cached_property
    def _case(self) -> str:
        lower, upper = (sum(map(test, self.alphabet)) for test in (str.islower, str.isupper))
        return "lower" if not upper else "upper" if not lower else "mixed"

    @property
    def is_cased(self) -> bool:
        """Whether it writes both capitals and small letters."""
        return self._case == "mixed"

    def match_case(self, text: str) -> str:
        """The text in the model's case. Unchanged if the model writes both cases."""
        if self.is_cased:
            return text
        return (lower_case if self._case == "lower" else upper_case)(text, self.case_language(text))

    def case_language(self, text: str) -> str:
        """The language of the text's case. I pairs with ı only if the tokens are Turkic too."""
        return self._language and case_language("ı" + text)

    @cached_property
    def _language(self) -> str:
        return case_language("".join(self.pieces))

    def group(self, tokens: np.ndarray) -> Grouping:
        """Form words of collapsed token ids. Punctuation that has no word to go with is left out."""
        texts, is_said = self._texts[tokens], self._is_said[tokens]
        starts, ends = self.starts_word[tokens], self.ends_word[tokens]
        if self.bytes and self._is_byte[tokens].any():
            for first, last, character in self._characters(tokens):
                said, _, starts[first], ends[last] = (
                    role[0] for role in self._roles([character], [character])
                )
                texts[first], is_said[first : last + 1] = character, said
        letters = is_said.nonzero()[0]
        starts[1:] |= ends[:-1]
        numbers = starts.cumsum()[letters]
        is_bound = np.ones(len(letters) + 1, bool)
        np.not_equal(numbers[1:], numbers[:-1], is_bound[1:-1])
        bounds = is_bound.nonzero()[0]

        firsts = letters[bounds[:-1]]
        texts[firsts] = _NUL + texts[firsts]
        text = "".join(texts.tolist())
        if self.is_punctuated:
            text = _OPENING.sub("\0\\1", _SPACES.sub(" ", " " + text.replace("\0 ", " \0")))
        return Grouping(list(map(str.strip, text.split("\0")[1:])), letters, bounds)

    def words(self, tokens: Sequence[int]) -> list[tuple[str, int, int]]:
        """Group collapsed token ids into (word, index of its first token that is said, index of its last)."""
        words, letters, bounds = self.group(np.asarray(tokens, np.intp))
        return list(zip(words, letters[bounds[:-1]].tolist(), letters[bounds[1:] - 1].tolist(), strict=True))

    def text(self, tokens: Sequence[int]) -> str:
        """The text of collapsed token ids."""
        return join_words(word for word, _, _ in self.words(tokens))

    def _roles(self, texts: Sequence[str], pieces: Sequence[str]) -> tuple[np.ndarray, ...]:
        """For each text: whether it is said, is punctuation, starts a word, and ends one."""
        is_said, is_mark = _flags(map(str.isalnum, pieces)), np.zeros(len(pieces), bool)
        for index in np.flatnonzero(~is_said).tolist():
            if piece := pieces[index].strip():
                is_mark[index] = self.is_punctuated and all(map(_is_punctuation, piece))
                is_said[index] = not is_mark[index]
        ends = is_said & ~_flags(map(str.isascii, pieces))
        ends[ends] = _flags(map(is_unspaced, compress(pieces, ends.tolist())))
        return is_said, is_mark, ends | _flags([text[:1] == " " for text in texts]), ends

    def _characters(self, tokens: np.ndarray) -> Iterator[tuple[int, int, str]]:
        """Each character that bytes spell, after the places of its first and last. Strays give none."""
        places = np.flatnonzero(tokens != self.blank)
        # Any other token breaks a character off, as an ASCII byte does.
        values = [self.bytes.get(token, 0) for token in tokens[places].tolist()]
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        for index in np.flatnonzero(np.logical_or(values, [0, *values[:-1]])).tolist():
            character = decoder.decode(bytes([values[index]]))
            if character.isprintable() and (size := len(character.encode())):
                yield places[index + 1 - size], places[index], character


def _flags(values: Iterable[bool]) -> np.ndarray:
    return np.frombuffer(bytearray(values), bool)


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] == "P" and character not in "%&@#"  # those are read aloud


def _named_blank(tokens: Sequence[str]) -> int:
    is_text = tokens[0] in _DELIMITERS or tokens[0][:1] in (_WORD_MARK, "'") or tokens[0].isalnum()
    named = [column for column, token in enumerate(tokens) if token.lower() in _BLANK_NAMES]
    return named[-1] if named and is_text else 0


def _texts(tokens: Sequence[str], blank: int) -> tuple[list[str], dict[int, int]]:
    """What each token writes, with a space if it begins a word, and the bytes that are no whole character."""
    texts, parts = [token.replace(_WORD_MARK, " ") for token in tokens], {}
    for column in np.flatnonzero(~_flags(map(str.isalnum, map(str.lstrip, texts)))).tolist():
        token = tokens[column]
        if byte := _BYTE.fullmatch(token):
            character = chr(int(byte[1], 16))
            if not character.isascii() and column != blank:
                parts[column] = ord(character)
            texts[column] = character if " " < character <= "~" else " " * (character in " \t\n")
        elif token in _DELIMITERS or _SPECIAL.fullmatch(token):
            texts[column] = " " * (token in _DELIMITERS)
        else:
            texts[column] = texts[column].replace("\0", "\N{REPLACEMENT CHARACTER}")
    if not any(text[:1] == " " for text in texts) and any(map(_GOES_ON.match, texts)):
        texts = [text[2:] if _GOES_ON.match(text) else text and " " + text for text in texts]
    texts[blank] = ""
    return texts, parts
