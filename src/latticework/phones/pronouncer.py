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
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from latticework.errors import LatticeworkError
from latticework.io.lexicon import Lexicon, Overlay
from latticework.phones.g2p import spell
from latticework.phones.phone_set import NOISE, SPECIAL_PHONES, PhoneSet
from latticework.text import plain_words
from latticework.text.spoken import spoken_forms

if TYPE_CHECKING:
    from latticework.phones.graphones import G2P

_MOST_CLITICS, _SAMPLE = 4, 20  # in a word, and the words that show how one is said
_SHOWN = 100  # phones
_MOST_VARIANTS = 16  # of a compound; those of its parts multiply
_MOST_FORMS = 3  # of a number
_LANGUAGES = "en", "de", "fr", "es", "it", "pt", "nl", "zh"
_LONGEST_PHRASE = 6  # characters
_MOST_EDGE_MARKS = 3  # that a listed word can have at each end
_CHUNK = re.compile(r"[\S\u00a0\u202f]+")  # a listed word may hold a no-break space
_SOUND_TAG = re.compile(r"(<\S+>|\[\S+\]|\{\S+\})[.,;:!?]*")  # as in "<unk>" and "[laughter]"
_APOSTROPHES = frozenset("'’")
_NEVER_LETTERS = frozenset('-_.,/()[]<>{}"')  # though lexicons have them, in compounds, initials and tags


class Variant(NamedTuple):
    """One way to say a word: numbers of a `PhoneSet`, and a log-probability."""

    phones: tuple[int, ...]
    score: float = 0.0


IN_PHRASE = "+"
"""In a lexicon, it marks a Chinese phrase that settles how its characters are read, and each syllable."""

UNKNOWN = (Variant((NOISE,)),)
"""What stands in for an OOV word."""


@dataclass(frozen=True)
class Pronouncer:
    """Pronounces words from a lexicon, and others by G2P or, if it `spells`, from letters or pinyin.

    G2P learns from `examples`, which by default is the lexicon, if it has `least_examples` words.
    """

    lexicon: Lexicon
    phones: PhoneSet
    spells: bool
    examples: Lexicon | None = None
    least_examples: int = 20

    @classmethod
    def of(cls, lexicon: Lexicon) -> "Pronouncer":
        """In the lexicon's own phones."""
        return cls(
            lexicon, PhoneSet(name for name in lexicon.phones if name not in SPECIAL_PHONES), spells=False
        )

    def with_lexicon(self, added: Lexicon) -> "Pronouncer":
        """With more words, or other pronunciations. G2P learns from them only if they are many."""
        added, own = in_phones(added, self.phones), self.examples or self.lexicon
        examples = added if 2 * len(added) > len(own) else own
        return replace(self, lexicon=Overlay(added, self.lexicon), examples=examples)

    def is_word(self, chunk: str) -> bool:
        """Whether the lexicon lists it with all its marks, in any case."""
        return bool(self.lexicon.lookup(chunk))

    def words(self, text: str) -> list[str]:
        """The words and tags of a text, in their own case and without punctuation."""
        return [word for chunk in _CHUNK.findall(text) for word in self._words_in(chunk)]

    def pronounce(self, word: str, guess: bool = True) -> tuple[Variant, ...]:
        """The ways to say a word as it is written; none if it is OOV.

        "well-known," is "well-known" if that is listed, and else a compound of "well" and "known".
        So is "l'eau" of "l'" and "eau". Only then comes G2P, if it may `guess`.
        """
        if found := self._listed(word):
            return found
        pieces = [piece for part in self.words(word) for piece in self._clitics(part) or [part]]
        parts = [self._listed(piece) or self._unlisted(piece, guess) for piece in pieces]
        return tuple(
            Variant(sum((each.phones for each in choice), ()), sum(each.score for each in choice))
            for choice in itertools.islice(itertools.product(*parts), _MOST_VARIANTS if parts else 0)
        )

    def read_aloud(self, word: str) -> tuple[Variant, ...]:
        """The ways to say a number, a sum or an abbreviation, in the listed words of its spoken forms."""
        forms = spoken_forms(word, self._language) if self._language else ()
        return tuple(each for form in forms[:_MOST_FORMS] for each in self.pronounce(form, guess=False)[:1])

    @functools.cached_property
    def _language(self) -> str | None:
        """The one in which the lexicon can count best, if it can count."""
        known = {
            tag: sum(self.is_word(spoken_forms(str(digit), tag)[0]) for digit in range(10))
            for tag in _LANGUAGES
        }
        return max(known, key=known.__getitem__) if max(known.values()) > 5 else None

    @property
    def has_phrases(self) -> bool:
        """Whether the lexicon has Chinese phrases for `readings`."""
        return IN_PHRASE + "yi1" in self.lexicon

    def readings(self, characters: str) -> list[str | None]:
        """For each character, the word of the lexicon that is its syllable, if a phrase there settles that.

        From the left, the longest phrase wins.
        """
        found: list[str | None] = []
        while (start := len(found)) < len(characters):
            phrases = (IN_PHRASE + characters[start : start + size] for size in range(_LONGEST_PHRASE, 1, -1))
            phrase = next(filter(self.lexicon.__contains__, phrases), "")
            syllables = re.findall(r"\D+\d", "".join(self.lexicon[phrase][0].phones)) if phrase else []
            found += [IN_PHRASE + each for each in syllables] if len(syllables) == len(phrase) - 1 else [None]
        return found

    def _clitics(self, word: str) -> list[str]:
        """The listed words, if any, that it falls into when it is cut before or after its apostrophes."""
        if self.is_word(word):
            return [word]
        marks = [at for at, character in enumerate(word) if character in _APOSTROPHES]
        for at in marks[::-1] if len(marks) <= _MOST_CLITICS else ():
            cut = at if self.is_word(word[at:]) else at + 1
            rest = self._clitics(word[cut:]) if 0 < cut < len(word) and self.is_word(word[:cut]) else []
            if rest and all(self._is_enclitic(each) for each in rest if each[0] in _APOSTROPHES):
                return [word[:cut], *rest]
        return []

    def _is_enclitic(self, part: str) -> bool:
        """Whether the listed words that end in it agree with its entry. CMUdict's "'s" is a letter's name."""
        if part not in self._enclitics:
            own, ending = [each.phones for each in self.lexicon.lookup(part)], self.lexicon.headwords(part)[0]
            hosts = itertools.islice((word for word in self.lexicon if word[1:].endswith(ending)), _SAMPLE)
            agree = [any(self.lexicon[word][0].phones[-len(way) :] == way for way in own) for word in hosts]
            self._enclitics[part] = len(agree) < _SAMPLE or 2 * sum(agree) > len(agree)
        return self._enclitics[part]

    @functools.cached_property
    def _enclitics(self) -> dict[str, bool]:
        return {}

    def _words_in(self, chunk: str) -> list[str]:
        if (chunk.isascii() and chunk.isalpha()) or self.is_word(chunk):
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

    def _unlisted(self, word: str, guess: bool) -> tuple[Variant, ...]:
        """Digits say too little of how a number sounds for G2P."""
        names: tuple[str, ...] = ()
        if is_sound_tag(word):
            return ()
        if self.spells:
            names = spell(word, self.phones)
        elif guess and not any(map(str.isnumeric, word)) and self._g2p:
            names = self._g2p.pronounce(word)
        return (Variant(self.phones.of_word(names)),) if names else ()

    @functools.cached_property
    def _g2p(self) -> "G2P | None":
        from latticework.phones.graphones import G2P

        examples = self.examples or self.lexicon
        # Chinese characters teach nothing about a word in letters.
        return G2P.train(examples) if len(examples) >= self.least_examples and not self.has_phrases else None


def in_phones(lexicon: Lexicon, phones: PhoneSet) -> Lexicon:
    """The lexicon, without its stress if the phones have none. One in another phone set is refused."""
    if not all(name in phones for name in lexicon.phones):
        lexicon = lexicon.without_stress()
    if foreign := [name for name in lexicon.phones if name not in phones]:
        raise LatticeworkError(
            f"the lexicon has phones that the model was not trained with: {' '.join(foreign[:_SHOWN])}"
            + " ..." * (len(foreign) > _SHOWN)
        )
    return lexicon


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
