"""The words of a partial result, which must not cost more as a stream grows."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from latticework.text import join_words
from latticework.transcript import FrameWord, Hypothesis


class WordChain(Sequence[FrameWord]):
    """Reads and compares as a tuple, but shares its beginning with the chain that it was made from.

    Making it takes time for the added words alone, and reading it for the words from there to the end.
    """

    __slots__ = ("_before", "_length", "_words")

    def __init__(self, before: "WordChain | None" = None, words: Iterable[FrameWord] = ()) -> None:
        self._before, self._words = before, tuple(words)
        self._length: int = len(self._words) + (0 if before is None else before._length)

    def extended(self, words: Sequence[FrameWord]) -> "WordChain":
        return WordChain(self, words) if words else self

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        places = range(self._length)[index]
        if isinstance(places, int):
            return self._since(places)[0]
        first = min(places[0], places[-1]) if places else self._length
        words = self._since(first)
        return tuple(words[place - first] for place in places)

    def __iter__(self) -> Iterator[FrameWord]:
        return iter(self._since(0))

    def __reversed__(self) -> Iterator[FrameWord]:
        chain: WordChain | None = self
        while chain:
            yield from reversed(chain._words)
            chain = chain._before

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | WordChain) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return WordChain, (None, tuple(self))  # link by link, pickle would recurse too deep

    def _since(self, first: int) -> list[FrameWord]:
        return list(itertools.islice(reversed(self), self._length - first))[::-1]


class SettledWords:
    """The words of a stream that no later frame can change, so that a partial result reads only the rest.

    How a word is written may depend on `reach` words to either side: they part the punctuation between them.
    """

    def __init__(self, reach: int = 1) -> None:
        self._reach, self._words, self._text = reach, WordChain(), ""

    @property
    def since(self) -> int:
        """The frame from which `partial` needs the words. It lies some way back among the settled ones."""
        return self._words[-self._reach].start if len(self._words) > self._reach else 0

    def partial(self, words: list[FrameWord], score: float, agreed_until: int) -> Hypothesis:
        """The whole result, from its words `since`. Those that start by `agreed_until` will stay."""
        last = self._words[-1:]
        words = [word for word in words if not last or word.start > last[0].start]

        def text_with(added: list[FrameWord]) -> str:  # the last settled word decides on a space
            return (
                self._text + join_words([word.word for word in (*last, *added)])[len(last and last[0].word) :]
            )

        result = Hypothesis(text_with(words), score, self._words.extended(words))
        agreed = [word for word in words if word.start <= agreed_until][: -self._reach]
        self._text, self._words = text_with(agreed), self._words.extended(agreed)
        return result

    def take(
        self, spikes: np.ndarray, words_of: Callable[[np.ndarray], list[FrameWord]], agreed_until: int
    ) -> tuple[tuple[FrameWord, ...], int]:
        """Give up the words of these spikes that will stay. Also returns how many spikes must go with them.

        The rest must read the same alone. So the cut leaves a mark with its word, and splits no phrase.
        """
        words = words_of(spikes)
        agreed = sum(word.start <= agreed_until for word in words)
        if (count := agreed - self._reach) > 0:
            first, last = spikes["start"].searchsorted([words[count - 1].end, words[count].start]).tolist()
            for cut in range(last, first - 1, -1):
                if words_of(spikes[cut:]) == words[count:]:
                    self._words, self._text = WordChain(), ""
                    return tuple(words[:count]), cut
        return (), 0
