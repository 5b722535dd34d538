"""English pronunciations: the CMU Pronouncing Dictionary, as its makers ship it in pocketsphinx 5.1.1.

That package lacks wheels for some versions of Python, so ours has a copy, with its licence.
"""

import functools
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path

from latticework.io.lexicon import Lexicon, Pronunciation

_FILE = Path(__file__).with_name("cmudict") / "cmudict-en-us.dict"


@functools.cache
def english_lexicon() -> Lexicon:
    """In ARPAbet, without stress."""
    return _Cmudict(_FILE)


class _Cmudict(Lexicon):
    """Parsing it all would take longer than aligning a sentence. Its words are all in lower case."""

    def __init__(self, path: Path) -> None:
        self._entries, self.path, self._other_cases = _Lines(path), path, {}  # type: ignore[assignment]

    @functools.cached_property
    def phones(self) -> list[str]:
        return sorted({*" ".join(self._entries.lines.values()).split()})  # type: ignore[attr-defined]


class _Lines(Mapping[str, list[Pronunciation]]):
    def __init__(self, path: Path) -> None:
        self.lines = dict(line.split(" ", 1) for line in path.read_text("utf-8").splitlines())
        self._words = [word for word in self.lines if word[-1] != ")"]

    def __getitem__(self, word: str) -> list[Pronunciation]:
        others = takewhile(self.lines.__contains__, (f"{word}({number})" for number in count(2)))
        return [Pronunciation(tuple(self.lines[key].split())) for key in (word, *others)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __len__(self) -> int:
        return len(self._words)
