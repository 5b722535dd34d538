"""From text as people write it to words and their phones. The lexicon decides what a word is.

In many orthographies a colon, an apostrophe or a capital is a letter, so a mark is punctuation only where
the lexicon has no word with it. A word with no pronunciation is out of vocabulary (OOV).
"""

import functools
import itertools
import math
import re
import string
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from latticework.io.lexicon import Lexicon
from latticework.phones.g2p import spell
from latticework.phones.phone_set import NOISE, PhoneSet
from latticework.text import plain_words

_MOST_VARIANTS = 16  # of a compound; those of its parts multiply
_MOST_EDGE_MARKS = 3  # that a listed word can have at each end
_CHUNK = re.compile(r"[\S\u00a0\u202f]+")  # a listed word may hold a no-break space
_SOUND_TAG = re.compile(r"(<\S+>|\[\S+\]|\{\S+\})[.,;:!?]*")  # as in "<unk>" and "[laughter]"
_APOSTROPHES = frozenset("'’")
_NEVER_LETTERS = frozenset('-_.,/()[]<>{}"')  # though lexicons have them, in compounds, initials and tags


class Variant(NamedTuple):
    """One way to say a word: numbers of a `PhoneSet`, and a log-probability."""

    phones: tuple[int, ...]
    score: float = 0.0


UNKNOWN = (Variant((NOISE,)),)
"""What stands in for an OOV word."""


@dataclass(frozen=True)
class Pronouncer:
    """Pronounces words from a lexicon and, if it `spells`, others from their letters or pinyin."""

    lexicon: Lexicon
    phones: PhoneSet
    spells: bool

    def is_word(self, chunk: str) -> bool:
        """Whether the lexicon lists it with all its marks, in any case."""
        return bool(self.lexicon.lookup(chunk))

    def words(self, text: str) -> list[str]:
        """The words and tags of a text, in their own case and without punctuation."""
        return [word for chunk in _CHUNK.findall(text) for word in self._words_in(chunk)]

    def pronounce(self, word: str) -> tuple[Variant, ...]:
        """The ways to say a word as it is written; none if it is OOV.

        "well-known," is "well-known" if that is listed, and else a compound of "well" and "known".
        """
        if found := self._listed(word):
            return found
        parts = [self._listed(part) or self._spelled(part) for part in self.words(word)]
        return tuple(
            Variant(sum((each.phones for each in choice), ()), sum(each.score for each in choice))
            for choice in itertools.islice(itertools.product(*parts), _MOST_VARIANTS if parts else 0)
        )

    def _words_in(self, chunk: str) -> list[str]:
        if self.is_word(chunk):
            return [chunk]
        if tag := _SOUND_TAG.fullmatch(chunk):
            return [tag[1]]
        *_, bare = forms = _shortened(chunk)
        if listed := next(filter(self.is_word, forms), None):
            return [listed]
        marks = set(filter(_is_mark, chunk))
        letters = marks and marks & self._marks_that_are_letters
        punctuation = dict.fromkeys(map(ord, marks - letters if letters else ()), " ")
        if (parts := chunk.translate(punctuation).split()) != [chunk]:
            return self.words(" ".join(parts))
        return plain_words(chunk) if (letters - _APOSTROPHES).isdisjoint(bare) else [bare]

    @functools.cached_property
    def _marks_that_are_letters(self) -> set[str]:
        """A mark that only begins words is not among them: CMUdict names punctuation so, as in ",COMMA"."""
        marks = set(filter(_is_mark, set("".join(word[1:] for word in self.lexicon)))) - _NEVER_LETTERS
        return marks | _APOSTROPHES if marks & _APOSTROPHES else marks

    def _listed(self, word: str) -> tuple[Variant, ...]:
        return tuple(
            Variant(self.phones.of_word(names), math.log(probability))
            for names, probability in self.lexicon.lookup(word)
            if probability > 0 and all(name in self.phones for name in names)
        )

    def _spelled(self, word: str) -> tuple[Variant, ...]:
        names = spell(word, self.phones) if self.spells and not is_sound_tag(word) else ()
        return (Variant(self.phones.of_word(names)),) if names else ()


def is_sound_tag(word: str) -> bool:
    return _SOUND_TAG.fullmatch(word) is not None


def _is_mark(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character)[0] == "P"


def _shortened(chunk: str) -> list[str]:
    """The chunk with ever fewer of the marks at its ends, and at last with none."""
    start = sum(1 for _ in itertools.takewhile(_is_mark, chunk))
    end = len(chunk) - sum(1 for _ in itertools.takewhile(_is_mark, reversed(chunk)))
    kept = itertools.product(range(_MOST_EDGE_MARKS + 1), repeat=2) if start < end else [(0, 0)]
    forms = dict.fromkeys(chunk[max(start - before, 0) : end + after] for before, after in kept)
    return sorted(forms, key=len, reverse=True)
