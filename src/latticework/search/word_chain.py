"""The words of a partial result, which must not cost more as a stream grows."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from latticework.transcript import FrameWord


class WordChain(Sequence[FrameWord]):
    """Reads and compares as a tuple, but shares its beginning with the chain that it was made from.

    Making it takes time for the added words alone, and reading it for the words from there to the end.
    """

    __slots__ = ("_before", "_length", "_words")

    def __init__(self, before: "WordChain | None" = None, words: Iterable[FrameWord] = ()) -> None:
        self._before, self._words = before, tuple(words)
        self._length: int = len(before or ()) + len(self._words)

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
