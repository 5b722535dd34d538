"""Pronunciation lexicons, as CMUdict, Kaldi and the Montreal Forced Aligner write them."""

import functools
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence

from latticework._runtime.files import StrPath, atomic_write
from latticework.errors import LatticeworkError
from latticework.io.lexicon_format import Pronunciation, normalized, read_entries

_STRESSED = re.compile(r"(?<=^[A-Z]{2})[012]$")


class Lexicon(Mapping[str, Sequence[Pronunciation]]):
    """Each word's distinct pronunciations.

    >>> Lexicon({"red": "R EH D", "read": ["R IY D", "R EH D"]}).lookup("Red")
    [Pronunciation(phones=('R', 'EH', 'D'), probability=1.0)]
    """

    path: StrPath | None = None
    """The file that it was loaded from, in `encoding`."""
    encoding = "utf-8"

    def __init__(self, entries: Mapping[str, str | Iterable[str | Pronunciation]]) -> None:
        """A pronunciation is a `Pronunciation`, or a string of phones with spaces between."""
        self._entries = {word: _distinct(word, given) for word, given in entries.items()}

    @classmethod
    def load(cls, path: StrPath, encoding: str = "utf-8") -> "Lexicon":
        """Read lines of a word, perhaps a probability, and phones, with spaces or tabs between.

        `word(2)` is another pronunciation of `word`. Comments begin with `#` or `;;;`. MFA's columns
        about silence are skipped.
        """
        lexicon = cls(read_entries(path, encoding))
        lexicon.path, lexicon.encoding = path, encoding
        return lexicon

    def save(self, path: StrPath) -> None:
        """Write a word, a probability and the phones on each line, with tabs between those three."""
        with atomic_write(path) as file:
            for word, pronunciations in self.items():
                for phones, probability in pronunciations:
                    file.write(f"{word}\t{float(probability)!r}\t{' '.join(phones)}\n".encode())

    def __getitem__(self, word: str) -> Sequence[Pronunciation]:
        return self._entries[word]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<Lexicon of {len(self):,} words>"

    @functools.cached_property
    def phones(self) -> list[str]:
        """The phones in use, sorted."""
        return sorted({phone for entry in self._entries.values() for each in entry for phone in each.phones})

    def lookup(self, word: str) -> Sequence[Pronunciation]:
        """The pronunciations of the word as written, or else in any case; none if it is missing."""
        if word in self._entries:
            return self._entries[word]
        found = [each for known in self.headwords(word) for each in self._entries[known]]
        return found and _distinct(word, found)

    def headwords(self, word: str) -> list[str]:
        """The lexicon's own spellings of the word: the one as written, or else those in any case."""
        for spelling in word, normalized(word):
            if spelling in self._entries:
                return [spelling]
        folded = normalized(word).casefold()
        return [folded] * (folded in self._entries) + self._other_cases.get(folded, [])

    @functools.cached_property
    def _other_cases(self) -> dict[str, list[str]]:
        cases: dict[str, list[str]] = {}
        for word in self._entries:
            if (folded := normalized(word).casefold()) != word:
                cases.setdefault(folded, []).append(word)
        return cases

    def without_stress(self) -> "Lexicon":
        """The lexicon with ARPAbet's stress digits removed: AH0, AH1 and AH2 become AH."""
        plain = {phone: _STRESSED.sub("", phone) for phone in self.phones}
        return Lexicon(
            {
                word: [
                    Pronunciation(tuple(map(plain.__getitem__, phones)), chance) for phones, chance in entry
                ]
                for word, entry in self.items()
            }
        )


class Overlay(Lexicon):
    """The words of two lexicons. Where `top` has a word, in any case, its pronunciations alone count."""

    def __init__(self, top: Lexicon, base: Lexicon) -> None:
        self._top, self._base = top, base
        self._entries = ChainMap(top, base)  # type: ignore[arg-type,assignment]

    def lookup(self, word: str) -> Sequence[Pronunciation]:
        return self._top.lookup(word) or self._base.lookup(word)

    def headwords(self, word: str) -> list[str]:
        return self._top.headwords(word) or self._base.headwords(word)


def _distinct(word: str, given: str | Iterable[str | Pronunciation]) -> list[Pronunciation]:
    """A repeated pronunciation counts once, with its highest probability."""
    best: dict[tuple[str, ...], Pronunciation] = {}
    for each in [given] if isinstance(given, str) else given:
        entry = Pronunciation(tuple(each.split())) if isinstance(each, str) else each
        if not entry.phones or not 0 <= entry.probability <= 1:
            raise LatticeworkError(f"a pronunciation of {word!r} needs phones, and a probability from 0 to 1")
        if best.setdefault(entry.phones, entry).probability < entry.probability:
            best[entry.phones] = entry
    return list(best.values())
