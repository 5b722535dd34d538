"""Opening a model's own lexicon without parsing it, which would take longer than aligning a sentence."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from latticework._runtime.files import read_text
from latticework.io.lexicon import Lexicon, Pronunciation


class SavedLexicon(Lexicon):
    """A file that is still as `Lexicon.save` wrote it. It needs no checks, and few of its words are used."""

    def __init__(self, path: Path) -> None:
        self._entries = _ParsedOnUse(read_text(path))  # type: ignore[assignment]


class _ParsedOnUse(Mapping[str, list[Pronunciation]]):
    def __init__(self, text: str) -> None:
        self._fields = text.replace("\n", "\t").split("\t")[:-1]
        self._last_line = dict(zip(self._fields[::3], range(0, len(self._fields), 3), strict=True))

    def __getitem__(self, word: str) -> list[Pronunciation]:
        found, start = [], self._last_line[word]
        while start >= 0 and self._fields[start] == word:
            found.append(
                Pronunciation(tuple(self._fields[start + 2].split()), float(self._fields[start + 1]))
            )
            start -= 3
        return found[::-1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._last_line)

    def __len__(self) -> int:
        return len(self._last_line)
