"""From words as people write them to phones."""

import itertools
import math
import re
import string
from dataclasses import dataclass
from typing import NamedTuple

from latticework.io.lexicon import Lexicon
from latticework.phones.phone_set import NOISE, PhoneSet
from latticework.phones.spelling import spell
from latticework.text import plain_words

_MOST_VARIANTS = 16  # of a compound; those of its parts multiply
_SOUND_TAG = re.compile(r"<\S+>|\[\S+\]")  # as in "<unk>" and "[laughter]"
_EDGE_MARKS = string.punctuation + "“”‘’«»…—–，。！？、；："


class Variant(NamedTuple):
    """One way to say a word: numbers of a `PhoneSet`, and a log-probability."""

    phones: tuple[int, ...]
    score: float = 0.0


UNKNOWN = (Variant((NOISE,)),)
"""What stands in for a word with no pronunciation."""


@dataclass(frozen=True)
class Pronouncer:
    """Pronounces words from a lexicon and, if it `spells`, others from their letters or pinyin."""

    lexicon: Lexicon
    phones: PhoneSet
    spells: bool

    def pronounce(self, word: str) -> tuple[Variant, ...]:
        """The ways to say a word in any case; none if they are not known.

        A word that the lexicon lacks as written is tried without its punctuation, and then as a compound
        of its plain words: "well-known," is "well-known", or else "well" and "known".
        """
        if _SOUND_TAG.fullmatch(word):
            return self._listed(word)
        if found := self._listed(word) or self._listed(word.strip(_EDGE_MARKS)):
            return found
        parts = [self._listed(part) or self._spelled(part) for part in plain_words(word)]
        return tuple(
            Variant(sum((each.phones for each in choice), ()), sum(each.score for each in choice))
            for choice in itertools.islice(itertools.product(*parts), _MOST_VARIANTS if parts else 0)
        )

    def words(self, text: str) -> list[str]:
        """The words of a transcript that are said, as the lexicon would list them."""
        words = []
        for chunk in text.split():
            bare = chunk.strip(_EDGE_MARKS)
            if _SOUND_TAG.fullmatch(chunk) or (bare and self.lexicon.lookup(chunk)):
                words.append(chunk)
            else:
                words += [bare] if self.lexicon.lookup(bare) else plain_words(chunk)
        return words

    def _listed(self, word: str) -> tuple[Variant, ...]:
        return tuple(
            Variant(self.phones.of_word(names), math.log(probability))
            for names, probability in self.lexicon.lookup(word)
            if probability > 0 and all(name in self.phones for name in names)
        )

    def _spelled(self, word: str) -> tuple[Variant, ...]:
        names = spell(word, self.phones) if self.spells else ()
        return (Variant(self.phones.of_word(names)),) if names else ()
