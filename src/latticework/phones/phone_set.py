"""Phones marked by their position in the word, and the states that each passes through."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

SILENCE, NOISE = 0, 1
"""The two phones that every set has. Lexicons call them sil and spn. Noise also stands for OOV words."""

STATES = 3
"""Every phone passes through this many states, from left to right, for at least a frame each.

Silence does too, so graphs and the aligner have no special cases.
"""

LOW_RATE_STATES = 2
"""At a third of the frame rate a phone has a state for its first frame, and one for any number of others."""

FIRST_SPEECH_PDF = (NOISE + 1) * STATES
"""In the tree of a GMM system, the pdfs before this one are those of silence and noise."""

BEGIN, INSIDE, END, ALONE = POSITIONS = range(4)

SPECIAL_PHONES = {"sil": SILENCE, "SIL": SILENCE, "spn": NOISE, "SPN": NOISE}

_SPECIAL = ("sil", "spn")
_TONE = re.compile(r"(?<=\D)[\d˥-˩]+$")
_LEAST_TRANSITION = 0.01


class PhoneSet:
    """Numbers the phones: `SILENCE`, `NOISE`, and then each base phone in each of the four positions.

    Attributes:
        bases: the phones as the lexicon writes them. One that is named like a special phone hides it.
        names: [P], each phone's name without its position.
        position: [P]. Silence and noise are `ALONE`.
        base: [P], equal for one phone in all positions.
        tone: [P], equal for phones that end in the same tone or stress mark.
        family: [P], equal for phones that differ only in position and tone. They may share states.
    """

    def __init__(self, bases: Iterable[str]) -> None:
        self.bases = tuple(bases)
        self.names = (*_SPECIAL, *(name for name in self.bases for _ in POSITIONS))
        self.position = np.array([ALONE] * len(_SPECIAL) + [*POSITIONS] * len(self.bases))
        self._first = {name: len(_SPECIAL) + len(POSITIONS) * i for i, name in enumerate(self.bases)}
        stems = [*map(stem, self.bases)]
        self.base = _classes(self.bases)
        self.tone = _classes([name[len(bare) :] for name, bare in zip(self.bases, stems, strict=True)])
        self.family = _classes(stems)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._first or name in SPECIAL_PHONES

    def of_word(self, names: Sequence[str]) -> tuple[int, ...]:
        """The numbers of one word's phones. Silence and noise have no position, and change no other's."""
        count = sum(map(self._first.__contains__, names))
        positions = iter([ALONE] if count == 1 else [BEGIN, *[INSIDE] * (count - 2), END])
        return tuple(
            self._first[name] + next(positions) if name in self._first else SPECIAL_PHONES[name]
            for name in names
        )


def stem(phone: str) -> str:
    """A phone without its tone or its stress digit."""
    return _TONE.sub("", phone)


def _classes(keys: Sequence[str]) -> np.ndarray:
    """[P] from a key for each base phone. Silence and noise have classes of their own."""
    classes = np.unique(np.array(keys, str), return_inverse=True)[1]
    return np.concatenate([[SILENCE, NOISE], len(_SPECIAL) + classes.repeat(len(POSITIONS))])


class Transitions(NamedTuple):
    """For each pdf, the log-probabilities of staying for another frame and of moving on. float32 [C]."""

    stay: np.ndarray
    leave: np.ndarray

    @classmethod
    def of(cls, staying: np.ndarray) -> "Transitions":
        """From the probabilities of staying."""
        staying = staying.clip(_LEAST_TRANSITION, 1 - _LEAST_TRANSITION)
        return cls(np.log(staying).astype(np.float32), np.log1p(-staying).astype(np.float32))

    @classmethod
    def estimate(cls, frames: np.ndarray, visits: np.ndarray) -> "Transitions":
        """From each pdf's counts. One more visit of four frames stands in where there were none."""
        return cls.of(1 - (visits + 1) / (frames + 4))
