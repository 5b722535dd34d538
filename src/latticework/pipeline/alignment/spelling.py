"""A text as written, and a model's tokens, both in one alphabet of plain letters."""

import functools
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from latticework.errors import LatticeworkError
from latticework.pipeline import ALIGNMENT_MODEL
from latticework.text import breaks, is_han, word_spans
from latticework.trellis.edits import LOOSE, TIGHT, WORD_START
from latticework.vocabulary import Vocabulary

NOTHING = 0
"""The letter of a token that writes none."""

_LIGATURES = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "ʼ": "'"})
_SPOKEN_SYMBOLS = "%‰&@#§+=×÷±°"
_LETTERS_IN_A_SYLLABLE = 3
_MODEL_ADVICE = {
    "Chinese": ", such as jonatasgrosman/wav2vec2-large-xlsr-53-chinese-zh-cn",
    "Latin": f", such as {ALIGNMENT_MODEL} for English",
}


Position = tuple[int, int, bool]
"""A letter, its bond and whether it is optional, as in `Script`."""


class Alphabet(ABC):
    """The letters in which a text meets what a model heard, numbered from 1.

    Attributes:
        vocabulary: the tokens that can be heard.
        wildcard: the number of a letter that stands for any other; it is the highest.
        spellings: int32 [V, L], each token's letters, padded with `NOTHING`.
        is_mark: bool [V], whether the token writes something other than letters, such as an apostrophe.
        scripts: the names of the scripts that the model can write.
        weight: about how many Latin letters one of these is worth in speech.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        spellings: Sequence[Sequence[int]],
        wildcard: int,
        characters: Iterable[str],
    ) -> None:
        self.vocabulary, self.wildcard, self.weight = vocabulary, wildcard, 1
        self.spellings = np.full((len(spellings), max(map(len, spellings)) + 1), NOTHING, np.int32)
        for row, letters in zip(self.spellings, spellings, strict=True):
            row[: len(letters)] = letters
        self.is_mark = np.array([piece != "" for piece in vocabulary.pieces]) & ~self.spellings.any(axis=1)
        self.scripts = {_script(character) for character in characters if character.isalpha()}

    @abstractmethod
    def spell(self, word: str) -> tuple[list[Position], bool]:
        """The positions of a word as written, and whether the model knows all that is said of it."""

    def wildcards(self, least: int, most: int, bond: int) -> list[Position]:
        """A row of them, of which the first has this bond."""
        return [(self.wildcard, LOOSE if index else bond, index >= least) for index in range(most)]


class Letters(Alphabet):
    """The letters that a CTC model can write, without case and accents."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        pieces = ["".join(filter(str.isalnum, _fold(piece))) for piece in vocabulary.pieces]
        self.numbers = {letter: number for number, letter in enumerate(sorted(set("".join(pieces))), 1)}
        spellings = [[self.numbers[letter] for letter in piece] for piece in pieces]
        super().__init__(vocabulary, spellings, len(self.numbers) + 1, self.numbers)
        self.weight = _LETTERS_IN_A_SYLLABLE if vocabulary.ends_word.mean() > 0.5 else 1

    def spell(self, word: str) -> tuple[list[Position], bool]:
        positions: list[Position] = []
        bond, has_letters, has_unknown = WORD_START, False, False
        for character in _fold(word):
            if character.isalpha() and character in self.numbers:
                positions.append((self.numbers[character], bond, False))
                bond, has_letters = TIGHT, True
                continue
            least, most = (-(-count // self.weight) for count in spoken_letters(character))
            positions += self.wildcards(least, most, min(bond, LOOSE))
            if most:
                bond, has_unknown = LOOSE, True
            elif character not in "'’":
                bond = min(bond, LOOSE)
        return positions, has_letters and not has_unknown


letters_of = functools.lru_cache(maxsize=4)(Letters)


def _fold(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text).casefold().translate(_LIGATURES)
    return parts if parts.isascii() else "".join(c for c in parts if unicodedata.category(c)[0] != "M")


def _script(letter: str) -> str:
    return "Chinese" if is_han(letter) else unicodedata.name(letter, "?").split()[0].title()


@dataclass(frozen=True)
class Script:
    """A text of W words, spelled as P positions. What the model cannot spell is a row of wildcards.

    Attributes:
        words: as written.
        breaks: [W], the `Break` after each word.
        spelled: bool [W], whether the model has letters for all that is said of the word.
        offsets: [W + 1], each word's first position. A lone punctuation mark has none.
        letters: [P].
        bonds: [P], how each position is bound to the one before: `WORD_START`, `LOOSE` or `TIGHT`.
        optional: bool [P], a wildcard beyond those that the word surely takes to say.
    """

    words: list[str]
    breaks: np.ndarray
    spelled: np.ndarray
    offsets: np.ndarray
    letters: np.ndarray
    bonds: np.ndarray
    optional: np.ndarray
    alphabet: Alphabet

    @functools.cached_property
    def literal(self) -> np.ndarray:
        """[W], the positions that are letters and not wildcards."""
        return self.per_word(self.letters != self.alphabet.wildcard)

    @functools.cached_property
    def least(self) -> np.ndarray:
        """[W], the positions that are not optional."""
        return self.per_word(~self.optional)

    def per_word(self, values: np.ndarray) -> np.ndarray:
        """Sum values [P] over each word."""
        return np.diff(np.append(0, np.cumsum(values))[self.offsets])


def spell(text: str, alphabet: Alphabet) -> Script:
    """Spell a text that has words. One that is mostly in a script that the model lacks is refused."""
    spans = word_spans(text)
    words = [text[start:end] for start, end in spans]
    counts = Counter(words)
    _check_script(counts, alphabet)
    spellings = ((word, *alphabet.spell(word)) for word in counts)
    known = {word: (np.array(found, np.int32).tobytes(), is_spelled) for word, found, is_spelled in spellings}
    positions = np.frombuffer(b"".join(known[word][0] for word in words), np.int32).reshape(-1, 3)
    return Script(
        words=words,
        breaks=np.array(breaks(text, spans)),
        spelled=np.array([known[word][1] for word in words]),
        offsets=np.cumsum([0, *(len(known[word][0]) for word in words)]) // (3 * positions.itemsize),
        letters=positions[:, 0],
        bonds=positions[:, 1],
        optional=positions[:, 2] == 1,
        alphabet=alphabet,
    )


def spoken_letters(character: str) -> tuple[int, int]:
    """The least and the most Latin letters that it commonly takes to say a character."""
    kind = unicodedata.category(character)
    if kind[0] == "N":
        return (1, 8) if character == "0" else (4, 11)
    if kind == "Sc" or character in _SPOKEN_SYMBOLS:
        return 3, 12
    if kind[0] == "L":
        return (2, 6) if is_han(character) else (1, 4)
    return 0, 0


def _check_script(words: Counter[str], alphabet: Alphabet) -> None:
    initials: Counter[str] = Counter()
    for word, count in words.items():
        initials[next(filter(str.isalpha, word), "")] += count
    scripts: Counter[str] = Counter()
    for initial, count in initials.items():
        if letter := _fold(initial)[:1]:
            scripts[_script(letter)] += count
    lacking = Counter({name: count for name, count in scripts.items() if name not in alphabet.scripts})
    if 2 * lacking.total() > scripts.total():
        name = lacking.most_common(1)[0][0]
        raise LatticeworkError(
            f"the text is mostly in {name} script, which this model cannot write; "
            f"use --model with a CTC model for its language{_MODEL_ADVICE.get(name, '')}"
        )
