"""The numeric options of decoders: their checks, and the defaults of the weights."""

from numbers import Integral, Real

from latticework.errors import LatticeworkError
from latticework.vocabulary import Vocabulary

_LARGEST_WEIGHT = 1e6


def checked_option(name: str, value: object, default: float, lowest: float, highest: float) -> float:
    """The value, or the default if it is None."""
    if value is None:
        return float(default)
    if not (isinstance(value, Real) and lowest <= float(value) <= highest):
        raise LatticeworkError(f"{name} is {value!r}, not a number from {lowest:g} to {highest:g}")
    return float(value)


def checked_count(n: object) -> int:
    """The length of an n-best list."""
    if not isinstance(n, Integral) or int(n) < 1:
        raise LatticeworkError(f"an n-best list needs a whole n of at least 1, not {n!r}")
    return int(n)


def checked_weights(
    vocabulary: Vocabulary, breadth: float | None, lm_weight: object, word_bonus: object
) -> tuple[float, float]:
    """`lm_weight` and `word_bonus`, or their defaults. `breadth` is None if there is no n-gram model."""
    weight = checked_option("lm_weight", lm_weight, _default_lm_weight(vocabulary), 0, _LARGEST_WEIGHT)
    bonus = 0 if breadth is None or weight == 0 else _default_word_bonus(weight, breadth)
    return weight, checked_option("word_bonus", word_bonus, bonus, -_LARGEST_WEIGHT, _LARGEST_WEIGHT)


def count_word_pieces(vocabulary: Vocabulary) -> int:
    """The tokens that write more than one character."""
    return sum(len(piece) > 1 for piece in vocabulary.pieces)


def _default_lm_weight(vocabulary: Vocabulary) -> float:
    """From 0.35 for single characters down to 0.06 for a vocabulary of word pieces.

    A model that chooses among many pieces of words has learned much of the language itself.
    """
    return 0.35 - 0.29 * count_word_pieces(vocabulary) / (len(vocabulary) + 100)


def _default_word_bonus(lm_weight: float, breadth: float) -> float:
    """Offsets what the model charges for each word, or words get dropped. A small model charges more."""
    return lm_weight * (4 - 3.5 * breadth) + 0.2
