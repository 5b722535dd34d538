"""A text as written, and a model's tokens, both in one alphabet of plain letters."""

import functools
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from latticework.errors import MismatchError
from latticework.pipeline import ALIGNMENT_MODEL
from latticework.pipeline.alignment.reading import Reading
from latticework.text import is_han
from latticework.trellis.edits import LOOSE, TIGHT, WILDCARD, WORD_START
from latticework.vocabulary import Vocabulary

NOTHING = 0
"""The letter of a token that writes none."""

_LIGATURES = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "ʼ": "'"})
_SPOKEN_SYMBOLS = "%‰&@#§+=×÷±°"
_MODEL_ADVICE = {
    "Chinese": ", or leave out --model for Mandarin",
    "Latin": f", such as {ALIGNMENT_MODEL} for English",
}

# `bond` is to the position before: `WORD_START`, `LOOSE` or `TIGHT`. `back` and `skip` are as in `POINT`. An
# `optional` position is a wildcard beyond those that the word surely takes to say, and a `main` one is in its
# first spelling.
POSITION = np.dtype(
    [("letter", "i4"), ("bond", "i1"), ("optional", "?"), ("main", "?"), ("back", "i4"), ("skip", "i4")]
)
Spelling = list[tuple[int, int, bool]]
"""The `letter`, `bond` and `optional` of each position."""


class Alphabet(ABC):
    """The letters in which a text meets what a model heard, numbered from above `WILDCARD`.

    Attributes:
        vocabulary: the tokens that can be heard.
        spellings: int32 [V, L], each token's letters, padded with `NOTHING`.
        is_hyphen: bool [V], whether a token ends in one. A text may part the words there.
        scripts: the names of the scripts that the model can write.
        chinese_weight: about how many Latin letters one of its letters is worth in Chinese.
    """

    chinese_weight = 3

    def __init__(
        self, vocabulary: Vocabulary, spellings: Sequence[Sequence[int]], characters: Iterable[str]
    ) -> None:
        self.vocabulary, self.spellings = vocabulary, padded(spellings)
        self.is_hyphen = np.array([piece.endswith("-") for piece in vocabulary.pieces])
        self.scripts = {_script(character) for character in characters if character.isalpha()}

    @abstractmethod
    def spell(self, word: str, forms: tuple[str, ...], weight: int) -> tuple[list[Spelling], bool]:
        """The spellings of a word with these spoken forms, and whether the model knows all of the first."""

    def lacks(self, word: str) -> bool:
        """Whether a word is in a script that the model cannot write."""
        return (script := script_of(word)) is not None and script not in self.scripts


class Letters(Alphabet):
    """The letters that a CTC model can write, without case and accents. Their numbers are code points."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        pieces = [letters_in(piece) for piece in vocabulary.pieces]
        self.known = set("".join(pieces))
        super().__init__(vocabulary, [[*map(ord, piece)] for piece in pieces], self.known)

    def spell(self, word: str, forms: tuple[str, ...], weight: int) -> tuple[list[Spelling], bool]:
        """The word as it is written comes last. Its digits are wildcards, for a way that was not foreseen."""
        *said, written = (self._spell(way, weight) for way in (*forms, word))
        ways = [*(way for way in said if way[1]), written]
        return [spelling for spelling, _ in ways], ways[0][1]

    def _spell(self, word: str, weight: int) -> tuple[Spelling, bool]:
        positions: Spelling = []
        bond, has_letters, has_unknown = WORD_START, False, False
        for character in _fold(word):
            if character.isalpha() and (character in self.known or self._has_bytes_for(character)):
                positions.append((ord(character), bond, False))
                bond, has_letters = TIGHT, True
                continue
            least, most = (-(-count // weight) for count in spoken_letters(character))
            positions += wildcards(least, most, min(bond, LOOSE))
            if most:
                bond, has_unknown = LOOSE, True
            elif character not in "'’":
                bond = min(bond, LOOSE)
        return positions, has_letters and not has_unknown

    def _has_bytes_for(self, letter: str) -> bool:
        return bool(self.vocabulary.bytes) and _script(letter) in self.scripts


letters_of = functools.lru_cache(maxsize=4)(Letters)


def padded(spellings: Sequence[Sequence[int]], width: int = 0) -> np.ndarray:
    """As int32 [N, L], where each row ends in `NOTHING`."""
    lengths = np.array([*map(len, spellings)])
    table = np.full((len(lengths), max(lengths.max() + 1, width)), NOTHING, np.int32)
    table[np.arange(table.shape[1]) < lengths[:, None]] = [letter for row in spellings for letter in row]
    return table


def wildcards(least: int, most: int, bond: int) -> Spelling:
    """A row of them, of which the first has this bond."""
    return [(WILDCARD, LOOSE if index else bond, index >= least) for index in range(most)]


def letters_in(text: str) -> str:
    """The letters and digits, without case and accents."""
    return "".join(filter(str.isalnum, _fold(text)))


def _fold(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text).casefold().translate(_LIGATURES)
    return parts if parts.isascii() else "".join(c for c in parts if unicodedata.category(c)[0] != "M")


@functools.cache
def _script(letter: str) -> str:
    return "Chinese" if is_han(letter) else unicodedata.name(letter, "?").split()[0].title()


def script_of(word: str) -> str | None:
    """That of its first letter."""
    letter = _fold(next(filter(str.isalpha, word), ""))[:1]
    return _script(letter) if letter else None


@dataclass(frozen=True)
class Script:
    """A text of W words, spelled as P positions. What the model cannot spell is a row of wildcards.

    Attributes:
        breaks, is_aside, is_filler: as in `Reading`.
        spelled: bool [W], whether the model has letters for all that is said of the word.
        offsets: [W + 1], each word's first position. A lone punctuation mark has none.
        positions: `POSITION` [P].
        weight: about how many Latin letters one of these is worth in speech.
    """

    breaks: np.ndarray
    is_aside: np.ndarray
    is_filler: np.ndarray
    spelled: np.ndarray
    offsets: np.ndarray
    positions: np.ndarray
    weight: int

    def __len__(self) -> int:
        return len(self.breaks)

    @functools.cached_property
    def literal(self) -> np.ndarray:
        """[W], the letters of the first spelling that are not wildcards. An aside has none."""
        return self.per_word(self.positions["main"] & (self.positions["letter"] != WILDCARD))

    @functools.cached_property
    def least(self) -> np.ndarray:
        """[W], its positions that are not optional, in Latin letters."""
        return self.weight * self.per_word(self.positions["main"] & ~self.positions["optional"])

    @functools.cached_property
    def is_mark(self) -> np.ndarray:
        """Bool [W], whether there is nothing to say."""
        return np.diff(self.offsets) == 0

    def per_word(self, values: np.ndarray) -> np.ndarray:
        """Sum values [P] over each word."""
        return np.diff(np.append(0, np.cumsum(values))[self.offsets])

    def per_position(self, values: np.ndarray) -> np.ndarray:
        """Repeat values [W] for each word's positions."""
        return np.repeat(values, np.diff(self.offsets))

    def take(self, words: np.ndarray) -> "Script":
        """The script of these words, in this order."""
        lengths = np.diff(self.offsets)[words]
        offsets = np.append(0, np.cumsum(lengths))
        places = np.arange(offsets[-1]) + np.repeat(self.offsets[words] - offsets[:-1], lengths)
        own = self.breaks[words], self.is_aside[words], self.is_filler[words], self.spelled[words]
        return Script(*own, offsets, self.positions[places], self.weight)


def spell(reading: Reading, alphabet: Alphabet) -> Script:
    """Spell a text that has words. One that is mostly in a script that the model lacks is refused."""
    keys = [*zip((t.text for t in reading.tokens), reading.forms, reading.is_aside.tolist(), strict=True)]
    counts = Counter(keys)
    scripts: Counter[str | None] = Counter()
    for (word, _, is_aside), count in counts.items():
        scripts[None if is_aside else script_of(word)] += count
    del scripts[None]
    _check_scripts(scripts, alphabet)
    is_syllabic = "Chinese" in alphabet.scripts and 4 * scripts["Chinese"] > scripts.total()
    weight = alphabet.chinese_weight if is_syllabic else 1

    known = {}
    for word, forms, is_aside in counts:
        spellings, is_spelled = alphabet.spell(word, forms, weight)
        if is_aside:  # it must not take whatever speech is beside it
            spellings = [each for each in spellings if all(letter != WILDCARD for letter, *_ in each)]
        is_spelled &= not forms or reading.language is not None
        known[word, forms, is_aside] = _side_by_side(spellings, is_aside), is_spelled
    return Script(
        breaks=reading.breaks,
        is_aside=reading.is_aside,
        is_filler=reading.is_filler,
        spelled=np.array([known[key][1] for key in keys]),
        offsets=np.cumsum([0, *(len(known[key][0]) for key in keys)]) // POSITION.itemsize,
        positions=np.frombuffer(b"".join(known[key][0] for key in keys), POSITION),
        weight=weight,
    )


def _side_by_side(spellings: list[Spelling], may_be_silent: bool) -> bytes:
    """The `POSITION`s of a word. If it may be silent, its first spelling is the empty one."""
    rows: list[tuple[int, ...]] = []
    for spelling in dict.fromkeys(map(tuple, spellings)):
        is_first, last = not rows and not may_be_silent, len(spelling) - 1
        rows += [
            (*position, is_first, 1 + len(rows) * (index == 0), (last + 1) * (index == last and not is_first))
            for index, position in enumerate(spelling)
        ]
    return np.array(rows, POSITION).tobytes()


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


def _check_scripts(scripts: Counter[str | None], alphabet: Alphabet) -> None:
    lacking = Counter({name: count for name, count in scripts.items() if name not in alphabet.scripts})
    if 2 * lacking.total() > scripts.total():
        name = lacking.most_common(1)[0][0]
        raise MismatchError(
            f"the text is mostly in {name} script, which this model cannot write; "
            f"use --model with a CTC model for its language{_MODEL_ADVICE.get(name or '', '')}"
        )
