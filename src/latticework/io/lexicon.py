"""Pronunciation lexicons, as CMUdict, Kaldi and the Montreal Forced Aligner write them."""

import functools
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from latticework.errors import FileError, LatticeworkError
from latticework.io.files import StrPath, atomic_write, read_text

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_TRAILING_COMMENT = re.compile(r"\s(#|;;;).*")
_NUMBER = re.compile(r"[-+]?(\d+[.,．]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DECIMAL_MARKS = str.maketrans(",．", "..")
_QUOTED_CELL = re.compile(r'(?<![^\t])"([^"\t]+)"(?![^\t])')
_STRESSED = re.compile(r"(?<=^[A-Z]{2})[012]$")
_SILENCE_COLUMNS = 3  # MFA's: the probability of silence after the word, and two corrections


class Pronunciation(NamedTuple):
    phones: tuple[str, ...]
    probability: float = 1.0


class Lexicon(Mapping[str, Sequence[Pronunciation]]):
    """Each word's distinct pronunciations.

    >>> Lexicon({"red": "R EH D", "read": ["R IY D", "R EH D"]}).lookup("Red")
    [Pronunciation(phones=('R', 'EH', 'D'), probability=1.0)]
    """

    def __init__(self, entries: Mapping[str, str | Iterable[str | Pronunciation]]) -> None:
        """A pronunciation is a `Pronunciation`, or a string of phones with spaces between."""
        self._entries = {word: _distinct(word, given) for word, given in entries.items()}

    @classmethod
    def load(cls, path: StrPath, encoding: str = "utf-8") -> "Lexicon":
        """Read lines of a word, perhaps a probability, and phones, with spaces or tabs between.

        `word(2)` is another pronunciation of `word`. Comments begin with `#` or `;;;`. MFA's columns
        about silence are skipped.
        """
        lines = _read_lines(path, encoding)
        if not lines:
            raise FileError(path, "the lexicon has no entries")
        _refuse_tables(lines, path)
        weighted = _has_probabilities(lines)
        entries: dict[str, list[Pronunciation]] = {}
        for line in lines:
            word = _VARIANT.sub("", line.word) if line.word.endswith(")") else line.word
            entries.setdefault(word, []).append(_pronunciation(line, weighted, path))
        return cls(entries)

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
        folded = _normalized(word).casefold()
        words = [folded] * (folded in self._entries) + self._other_cases.get(folded, [])
        return _distinct(word, [each for known in words for each in self._entries[known]])

    @functools.cached_property
    def _other_cases(self) -> dict[str, list[str]]:
        cases: dict[str, list[str]] = {}
        for word in self._entries:
            if (folded := _normalized(word).casefold()) != word:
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


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("’", "'").replace("‘", "'")


class _Line(NamedTuple):
    number: int
    word: str
    fields: tuple[str, ...]
    before_tab: int  # how many of the fields stand before the line's last tab


def _read_lines(path: StrPath, encoding: str) -> list[_Line]:
    lines = []
    for number, text in enumerate(read_text(path, encoding).split("\n"), 1):
        text = _QUOTED_CELL.sub(r"\1", text.strip()) if '"' in text and "\t" in text else text.strip()
        if "#" in text or ";" in text:
            text = _TRAILING_COMMENT.sub("", text).rstrip()
        if text and not text.startswith(";;;"):
            word, *fields = text.split()
            before_tab = len(text.rpartition("\t")[0].split()[1:])
            word = word if word.isascii() else _normalized(word)
            lines.append(_Line(number, word, tuple(map(sys.intern, fields)), before_tab))
    return _join_phrases(_drop_comments(lines), path)


def _drop_comments(lines: list[_Line]) -> list[_Line]:
    """A word can begin with # too. Then what follows it are phones that other words have."""
    if not any(line.word[0] == "#" for line in lines):
        return lines
    known = {field for line in lines if line.word[0] != "#" for field in line.fields}

    def is_entry(line: _Line) -> bool:
        phones = [field for field in line.fields if not _is_fraction(field)]
        return line.word.strip("#") != "" and bool(phones) and known.issuperset(phones)

    return [line for line in lines if line.word[0] != "#" or is_entry(line)]


def _join_phrases(lines: list[_Line], path: StrPath) -> list[_Line]:
    """Fields before the last tab are more of the word ("new york"), if most are not phones of the file."""
    middles = {
        index: middle
        for index, line in enumerate(lines)
        if line.before_tab
        and (middle := [f for f in line.fields[: line.before_tab] if not _NUMBER.fullmatch(f)])
    }
    if not middles:
        return lines
    phones = {field for line in lines for field in line.fields[line.before_tab :]}
    if 2 * sum(len(line.fields) - line.before_tab > 1 for line in lines) <= len(lines):
        return lines  # tabs part the phones too
    verdicts = [field in phones for middle in middles.values() for field in middle]
    if 2 * sum(verdicts) < len(verdicts):
        numbered = sum(line.before_tab > len(middles.get(index, ())) for index, line in enumerate(lines))
        for index, middle in middles.items():
            number, word, fields, before_tab = lines[index]
            if before_tab == len(middle) and 2 * numbered > len(lines):
                raise FileError(path, f"{middle[-1]!r} stands where other lines have a probability", number)
            lines[index] = _Line(number, _normalized(" ".join([word, *middle])), fields[len(middle) :], 0)
    return lines


def _refuse_tables(lines: list[_Line], path: StrPath) -> None:
    """In a spreadsheet's export each word would silently swallow its first phone."""
    for mark, name in (",", "commas"), (";", "semicolons"), ("|", "bars"):
        marked = [line for line in lines if mark in line.word[1:]]
        if 2 * len(marked) > len(lines):
            cause = f"a word and its phones must have a space or a tab between them, and these have {name}"
            raise FileError(path, cause, marked[0].number)


def _has_probabilities(lines: list[_Line]) -> bool:
    """Digits are phones in X-SAMPA, so a whole number is a probability only among others."""
    seconds = {line.fields[0] if len(line.fields) > 1 else "" for line in lines}
    return seconds == {"1"} or any(map(_is_fraction, seconds))


@functools.lru_cache(1024)
def _is_fraction(field: str) -> bool:
    return not field.isdecimal() and _NUMBER.fullmatch(field) is not None


def _pronunciation(line: _Line, weighted: bool, path: StrPath) -> Pronunciation:
    phones, probability = line.fields, 1.0
    if weighted and phones and (phones[0] in ("0", "1") or _is_fraction(phones[0])):
        probability, phones = float(phones[0].translate(_DECIMAL_MARKS)), phones[1:]
        if len(phones) > _SILENCE_COLUMNS and all(map(_NUMBER.fullmatch, phones[:_SILENCE_COLUMNS])):
            phones = phones[_SILENCE_COLUMNS:]
    if not 0 <= probability <= 1:
        raise FileError(
            path, f"the probability of {line.word!r} is {probability:g}, not from 0 to 1", line.number
        )
    if not phones:
        raise FileError(path, f"{line.word[:60]!r} has no phones after it", line.number)
    if any(map(_is_fraction, phones)):
        raise FileError(path, "expected a word, then none, one or four numbers, then phones", line.number)
    return Pronunciation(phones, probability)
