"""Reading the lines of a lexicon file, whose dialect shows only in the file as a whole."""

import functools
import re
import sys
import unicodedata
from typing import NamedTuple

from latticework._runtime.files import StrPath
from latticework.errors import FileError
from latticework.io.lists import read_list
from latticework.text import is_han

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_TRAILING_COMMENT = re.compile(r"\s(#|;;;).*")
_NUMBER = re.compile(r"[-+]?(\d+[.,．]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DECIMAL_MARKS = str.maketrans(",．", "..")
_QUOTED_CELL = re.compile(r'(?<![^\t])"([^"\t]+)"(?![^\t])')
_SILENCE_COLUMNS = 3  # MFA's: the probability of silence after the word, and two corrections
_TITLE_LINES, _SAMPLE_LINES = 3, 1000
_FEWEST_PHONES = 4  # to judge a title by


class Pronunciation(NamedTuple):
    phones: tuple[str, ...]
    probability: float = 1.0


class _Line(NamedTuple):
    number: int
    word: str
    fields: tuple[str, ...]
    before_tab: int  # how many of the fields stand before the line's last tab


def read_entries(path: StrPath, encoding: str) -> dict[str, list[Pronunciation]]:
    texts = read_list(path, encoding)
    _refuse_other_columns(texts, path)
    lines = _read_lines(texts, path)
    if not lines:
        raise FileError(path, "the lexicon has no entries")
    _refuse_tables(lines, path)
    _refuse_titles(lines, path)
    weighted = _has_probabilities(lines)
    entries: dict[str, list[Pronunciation]] = {}
    for line in lines:
        word = _VARIANT.sub("", line.word) if line.word.endswith(")") else line.word
        entries.setdefault(word, []).append(_pronunciation(line, weighted, path))
    return entries


def normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("’", "'").replace("‘", "'")


def _read_lines(texts: list[str], path: StrPath) -> list[_Line]:
    lines = []
    for number, text in enumerate(texts, 1):
        text = _QUOTED_CELL.sub(r"\1", text.strip()) if '"' in text and "\t" in text else text.strip()
        if "#" in text or ";" in text:
            text = _TRAILING_COMMENT.sub("", text).rstrip()
        if text and not text.startswith(";;;"):
            word, *fields = text.split()
            before_tab = len(text.rpartition("\t")[0].split()[1:]) if "\t" in text else 0
            word = word if word.isascii() else normalized(word)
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
            lines[index] = _Line(number, normalized(" ".join([word, *middle])), fields[len(middle) :], 0)
    return lines


def _refuse_tables(lines: list[_Line], path: StrPath) -> None:
    """In a spreadsheet's export each word would silently swallow its first phone."""
    for mark, name in (",", "commas"), (";", "semicolons"), ("|", "bars"):
        marked = [line for line in lines if mark in line.word[1:]]
        if 2 * len(marked) > len(lines):
            cause = f"a word and its phones must have a space or a tab between them, and these have {name}"
            raise FileError(path, cause, marked[0].number)


def _refuse_other_columns(texts: list[str], path: StrPath) -> None:
    """Where tabs part the columns, the last must hold the phones, and that is the one with spaces in it."""
    rows = {
        number: [" " in cell.strip() for cell in _TRAILING_COMMENT.sub("", text).strip().split("\t")]
        for number, text in enumerate(texts[:_SAMPLE_LINES], 1)
        if text.strip()
    }
    misplaced = [number for number, spaced in rows.items() if any(spaced) and not spaced[-1]]
    if len(misplaced) > max(len(rows) / 2, 2):
        cause = "the columns must be the word, any probability, and last the phones"
        raise FileError(path, cause, misplaced[0])


def _refuse_titles(lines: list[_Line], path: StrPath) -> None:
    """A title shares no field with the entries below it, and has one that is longer than any phone."""
    below = {field for line in lines[_TITLE_LINES:] for field in line.fields}
    for line in reversed(lines[:_TITLE_LINES]):
        phones = [field for field in below if not _is_fraction(field)]
        if len(phones) > _FEWEST_PHONES and line.word[0].isalnum() and below.isdisjoint(line.fields):
            longest, are_chinese = max(3, *map(len, phones)), is_han("".join(phones))
            for field in line.fields:
                is_long = len(field) > longest and not is_han(line.word) and not _is_fraction(field)
                if (is_long or (is_han(field) and not are_chinese)) and field.strip(
                    "▁"
                ).lower() not in line.word.lower():
                    cause = f"it looks like a title, since no other word has a phone like {field[:40]!r}"
                    raise FileError(path, f"{cause}; delete the line, or begin it with #", line.number)
        below.update(line.fields)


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
