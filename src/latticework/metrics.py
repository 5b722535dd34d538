"""Word and character error rates."""

import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from latticework.errors import LatticeworkError
from latticework.text import join_words, plain_words, word_spans

Difference = tuple[str, list[str], list[str]]
"""A run of "equal", "replace", "delete" or "insert", with its reference and hypothesis words."""


@dataclass(frozen=True)
class Errors:
    """Counts against a reference of so many `words` and `characters`. They add up over utterances."""

    words: int = 0
    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    characters: int = 0
    character_errors: int = 0

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def wer(self) -> float:
        """The word error rate, as a fraction. With no reference words, the count of insertions."""
        return (self.substitutions + self.insertions + self.deletions) / max(self.words, 1)

    @property
    def cer(self) -> float:
        """The character error rate, as a fraction. A space counts, except between Chinese characters."""
        return self.character_errors / max(self.characters, 1)


def compare(reference: str, hypothesis: str, *, exact: bool = False) -> tuple[Errors, list[Difference]]:
    """The errors of one hypothesis, and where they are. Case and punctuation count only if `exact`."""
    truth, guess = _words(reference, exact), _words(hypothesis, exact)
    # The hint starts RapidFuzz on a narrow band, which makes a long and mostly right text near linear.
    differences = [
        (run.tag, truth[run.src_start : run.src_end], guess[run.dest_start : run.dest_end])
        for run in Levenshtein.opcodes(truth, guess, score_hint=64)
    ]
    counts: Counter[str] = Counter()
    for tag, old, new in differences:
        counts[tag] += max(len(old), len(new))
    characters = join_words(truth)
    wrong = Levenshtein.distance(characters, join_words(guess), score_hint=64)
    return Errors(
        len(truth), counts["replace"], counts["insert"], counts["delete"], len(characters), wrong
    ), differences


def count_errors(references: Iterable[str], hypotheses: Iterable[str], *, exact: bool = False) -> Errors:
    """The errors of many pairs of texts, summed. Two strings are one pair."""
    truths, guesses = ([texts] if isinstance(texts, str) else [*texts] for texts in (references, hypotheses))
    if len(truths) != len(guesses):
        raise LatticeworkError(f"there are {len(truths)} references, but {len(guesses)} hypotheses")
    if not all(isinstance(text, str) for text in truths + guesses):
        raise LatticeworkError("references and hypotheses are strings; of a result, give its .text")
    return sum((compare(*pair, exact=exact)[0] for pair in zip(truths, guesses, strict=True)), Errors())


def _words(text: str, exact: bool) -> list[str]:
    return [text[start:end] for start, end in word_spans(text)] if exact else plain_words(text.casefold())
