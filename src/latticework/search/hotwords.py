"""Hotword lists as users give them: in a file, or as Python values."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Real

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.io.lists import cells, read_list

Hotwords = Iterable[str | tuple[str, float]] | Mapping[str, float] | StrPath

MAX_WEIGHT = 100

_LONGEST_LINE = 1000
_NUMBER = r"[-+−]?(?:\d++,\d\d?|\d++\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WEIGHT = re.compile(_NUMBER)
_AFTER_COLON = re.compile(rf"(.*\S)\s*:\s*({_NUMBER})")
_TIME = re.compile(r"\d:\d+$")  # or a score, or a verse
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?![\d.]))")
_DECIMAL_COMMA = re.compile(r"(?<![\d.])\d+,\d+$")
_ROW = re.compile(rf'\S(?:\s*+[;|,]|[^\S\t]*+\t)\s*+"?{_NUMBER}"?[\t;|,]*$')
_WEIGHT_FIRST = re.compile(rf'"?{_NUMBER}"? *[\t;|,] *"?[^\W\d]')
_TOTAL = re.compile(r"(?i)(?:(?:grand )?totale?|totaal|sum|summe|gesamt|somme|suma|итого|[合总總][计計]):?|")
_NARROW = str.maketrans("，、､،；؛：｜", ",,,,;;:|")


def read_hotwords(path: StrPath, encoding: str = "utf-8") -> list[tuple[str, float]]:
    """Read phrases, each with an optional weight after it, as (phrase, weight) pairs.

    A tab, comma, semicolon or colon comes before a weight, and never a mere space. Line ends, commas and
    semicolons part the phrases, except in quotes. Blank lines, lines that begin with # and a spreadsheet's
    total are skipped.
    """
    lines = [line.translate(_NARROW).strip() for line in read_list(path, encoding)]
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]
    if len(numbered) > 1 and all(_WEIGHT_FIRST.match(line) for _, line in numbered):
        cause = "each line begins with a number; put the phrase first, and any weight after it"
        raise FileError(path, cause, numbered[0][0])
    if _ends_in_total([line for _, line in numbered]):
        numbered.pop()
    # Lines that end as "Web 2,0" or "at 10:30" do are read as the others are.
    clear = [line for _, line in numbered if not (_DECIMAL_COMMA.search(line) or _TIME.search(line))]
    rows = sum(bool(_ROW.search(line)) for line in clear)
    has_colons = 2 * sum(bool(_AFTER_COLON.fullmatch(line)) for line in clear) > len(clear)
    entries = []
    for number, line in numbered:
        try:
            entries += _parse_line(line, is_table=rows > 0 and 2 * rows >= len(clear), has_colons=has_colons)
        except LatticeworkError as error:
            raise FileError(path, str(error), number) from error
    return entries


def _ends_in_total(lines: list[str]) -> bool:
    """A phrase may be called "Total" too, so the row must also hold the weights' sum or count."""
    rows = (_row(_THOUSANDS.sub("", line))[0] for line in reversed(lines))
    match next(rows, None):
        case [name, total] if _TOTAL.fullmatch(name) and _WEIGHT.fullmatch(total):
            weights = [_number(row[1]) for row in rows if len(row) == 2 and _WEIGHT.fullmatch(row[1])]
            # A spreadsheet saves each number as it shows it, which may be rounded.
            is_sum = math.isclose(_number(total), sum(weights), rel_tol=0.02)
            return len(weights) > 1 and (is_sum or _number(total) == len(weights))
    return False


def _parse_line(line: str, is_table: bool = False, has_colons: bool = False) -> list[tuple[str, float]]:
    """In a table, most lines are a phrase and a weight, so a line that is several phrases is a mistake."""
    line = _THOUSANDS.sub("\0", line)
    row, delimiter = _row(line)
    if len(row) == 2 and _WEIGHT.fullmatch(row[1]):
        if delimiter == "," and _DECIMAL_COMMA.search(line) and not is_table:
            raise LatticeworkError(f"{line!r} may end in a weight or not; put the phrase in quotes")
        return [_weighted(*row)]
    if len(row) > 1 and (is_table or delimiter == "\t" or any(map(_WEIGHT.fullmatch, row[1:]))):
        raise LatticeworkError(
            f"{line!r} is not a phrase and a number; if it is one phrase, put it in quotes"
        )
    entries, colons, has_quotes = [], line.count(":"), '"' in line
    for cell in filter(None, row):
        if has_quotes and f'"{cell}"' in line:
            entries.append(_weighted(cell))
        elif len(row) > 1 or cell != line:
            entries += _parse_line(cell, has_colons=has_colons or colons > cell.count(":"))
        elif (match := _AFTER_COLON.fullmatch(cell)) and (has_colons or not _TIME.search(cell)):
            entries.append(_weighted(match[1].strip('"'), match[2]))
        else:
            entries.append(_weighted(cell))
    return entries


def _row(line: str) -> tuple[list[str], str]:
    """The cells by the first delimiter that parts the line, and that delimiter."""
    for delimiter in "\t;|,":
        row = cells(line, delimiter) if delimiter in line else [line]
        if row != [line] and (len(row) != 1 or line.endswith(delimiter)):
            return row, delimiter
    return cells(line, "\t") if '"' in line else [line], ""


def _weighted(phrase: str, weight: str = "1") -> tuple[str, float]:
    return _checked_entry((phrase.replace("\0", ","), _number(weight)))


def _number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("−", "-"))


def weighted_phrases(hotwords: Hotwords | None, encoding: str = "utf-8") -> list[tuple[str, float]]:
    """Check hotwords in any of their forms. A lone string names a file, or else is read as a line of one."""
    if isinstance(hotwords, os.PathLike) or (isinstance(hotwords, str) and _names_file(hotwords)):
        return read_hotwords(hotwords, encoding)
    if hotwords is None or isinstance(hotwords, str):
        lines = (hotwords or "").translate(_NARROW).splitlines()
        return [entry for line in lines for entry in _parse_line(line.strip())]
    if not isinstance(hotwords, Iterable):
        raise LatticeworkError(f"hotwords must be a list of phrases, not {type(hotwords).__name__}")
    return list(map(_checked_entry, hotwords.items() if isinstance(hotwords, Mapping) else hotwords))


def _names_file(text: str) -> bool:
    return text.lower().endswith((".txt", ".csv", ".tsv")) or os.path.isfile(text)  # noqa: PTH113 (Path raises on long text)


def _checked_entry(entry: object) -> tuple[str, float]:
    match (entry, 1.0) if isinstance(entry, str) else entry:
        case (str(phrase), weight):
            if len(phrase) > _LONGEST_LINE:
                raise LatticeworkError(
                    f"a hotword has over {_LONGEST_LINE} characters: {phrase[:40]!r} and so on"
                )
            return phrase, _checked_weight(phrase, weight)
    raise LatticeworkError(f"a hotword is a phrase or a (phrase, weight) pair, not {entry!r}")


def _checked_weight(phrase: str, weight: object) -> float:
    if not (isinstance(weight, Real) and abs(float(weight)) <= MAX_WEIGHT):
        raise LatticeworkError(
            f"the weight of {phrase!r} is {weight!r}, not a number from -{MAX_WEIGHT} to {MAX_WEIGHT}"
        )
    return float(weight)
