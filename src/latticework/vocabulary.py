"""The tokens of a CTC model, and how they form words."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from latticework.errors import LatticeworkError
from latticework.text import is_han, join_words

_DELIMITERS = ("|", " ", "<space>")
_WORD_MARK = "▁"
_GOES_ON = re.compile("##[^#]")  # WordPiece marks the pieces that do not begin a word
_BLANK_NAMES = ("", "<pad>", "[pad]", "<blank>", "<blk>")
_SPECIAL = re.compile(r"<.+>|\[.+\]|⁇")


class Vocabulary:
    """A token for each column of the scores: letters with "|" or " ", pieces with "▁" or "##", or Chinese.

    Attributes:
        tokens: as given, in a list or as a mapping to their columns.
        blank: the column of the CTC blank. By default 0, unless that token is text and another is named
            as a blank is: "", `<pad>`, `<blank>` or `<blk>`.
        pieces: the text that each token adds. Empty for the blank, delimiters and specials such as `<unk>`.
        starts_word: bool [V]; the token closes the word before it (a delimiter, "▁…", a Chinese character).
        ends_word: bool [V]; the token closes its own word too (a Chinese character).
    """

    def __init__(self, tokens: Iterable[str], blank: int | None = None) -> None:
        self.tokens = tuple(tokens) if isinstance(tokens, Iterable) else ()
        if len(self.tokens) < 2 or not all(isinstance(token, str) for token in self.tokens):
            raise LatticeworkError("a vocabulary is a list of strings: the blank and at least one token")
        if isinstance(tokens, Mapping):
            if set(tokens.values()) != set(range(len(self))):
                raise LatticeworkError(f"the tokens must map to the columns 0 to {len(self) - 1}, each once")
            self.tokens = tuple(sorted(tokens, key=tokens.__getitem__))
        blank = _named_blank(self.tokens) if blank is None else blank
        if not isinstance(blank, int | np.integer) or not -len(self) <= blank < len(self):
            raise LatticeworkError(f"the blank is {blank!r}, not an index into the {len(self)} tokens")
        self.blank = int(blank) % len(self)

        marked = _with_word_marks(self.tokens)
        marked[self.blank] = ""
        self.pieces = tuple(token.removeprefix(_WORD_MARK) for token in marked)
        self.ends_word = np.array([is_han(piece) for piece in self.pieces])
        self.starts_word = self.ends_word | [token.startswith(_WORD_MARK) for token in marked]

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
        """Every character that some token writes."""
        return frozenset("".join(self.pieces))

    @cached_property
    def _case(self) -> str:
        lower, upper = (sum(map(test, self.alphabet)) for test in (str.islower, str.isupper))
        return "lower" if not upper else "upper" if not lower else "mixed"

    def match_case(self, text: str) -> str:
        """The text in the model's case. Unchanged if the model writes both cases."""
        return text.lower() if self._case == "lower" else text.upper() if self._case == "upper" else text

    def words(self, tokens: Sequence[int]) -> list[tuple[str, int, int]]:
        """Group collapsed token ids into (word, index of its first token, index of its last).

        Tokens that add no text belong to no word.
        """
        words: list[tuple[str, int, int]] = []
        starts, ends = self.starts_word[list(tokens)].tolist(), self.ends_word[list(tokens)].tolist()
        is_open = False
        for index, token in enumerate(tokens):
            is_open &= not starts[index]
            if piece := self.pieces[token]:
                before, first, _ = words.pop() if is_open else ("", index, index)
                words.append((before + piece, first, index))
                is_open = not ends[index]
        return words

    def text(self, tokens: Sequence[int]) -> str:
        """The text of collapsed token ids."""
        return join_words(word for word, _, _ in self.words(tokens))


def _named_blank(tokens: Sequence[str]) -> int:
    is_text = tokens[0] in _DELIMITERS or tokens[0][:1] in (_WORD_MARK, "'") or tokens[0].isalnum()
    named = [column for column, token in enumerate(tokens) if token.lower() in _BLANK_NAMES]
    return named[-1] if named and is_text else 0


def _with_word_marks(tokens: Sequence[str]) -> list[str]:
    """The tokens in one style: "▁" begins a word, and special ones are empty."""
    marked = [_WORD_MARK if token in _DELIMITERS else token for token in tokens]
    marked = ["" if _SPECIAL.fullmatch(token) else token for token in marked]
    if any(token.startswith(_WORD_MARK) for token in marked) or not any(map(_GOES_ON.match, marked)):
        return marked
    return [token[2:] if _GOES_ON.match(token) else token and _WORD_MARK + token for token in marked]
