"""Hotword lists as users give them: in a file, or as Python values."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Real

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.io.lists import read_list

Hotwords = Iterable[str | tuple[str, float]] | Mapping[str, float] | StrPath

MAX_WEIGHT = 100

# A mark between two digits, as in 10,000 or 10:30, is no separator.
_WEIGHTED_LINE = re.compile(
    r"(?P<phrase>.*?[^\s,;:|，：])(?!(?<=\d)[,:]\d)(?P<separator>[\s,;:|，：]+)"
    r"(?P<quote>\"?)(?P<weight>[-+−]?(?:\d+,\d\d?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?P=quote)"
)
_WEIGHT_CELL = re.compile(r'[^\d\s] ?[,;] ?"?-?[\d.,]{1,20}"?$')
_QUOTED = re.compile('"[^"]*"')
_PADDING = " \t,;\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
_LONGEST_LINE = 1000


def read_hotwords(path: StrPath, encoding: str = "utf-8") -> list[tuple[str, float]]:
    """Read one phrase a line, with an optional weight after it, as (phrase, weight) pairs.

    A tab, comma, semicolon, colon or space comes before the weight. A phrase that itself ends in a number
    needs a weight after it, or quotes around it. Blank lines and lines that begin with # are skipped.
    """
    lines = [line.strip(_PADDING) for line in read_list(path, encoding)]
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]
    is_table = 2 * sum(bool(_WEIGHT_CELL.search(line)) for _, line in numbered) > len(numbered)
    entries, doubtful = [], []
    for number, line in numbered:
        try:
            phrase, weight, is_certain = _parse_line(line, is_table)
        except LatticeworkError as error:
            raise FileError(path, str(error), number) from error
        entries.append((phrase, weight))
        if not is_certain:
            doubtful.append(f"line {number}: {weight:g} is taken as the weight of {phrase!r}")
    if doubtful:
        logging.getLogger("latticework").warning(
            "%s, %s. If a number is part of its phrase, put the phrase in quotes.", path, doubtful[0]
        )
    return entries


def _parse_line(line: str, is_table: bool) -> tuple[str, float, bool]:
    """The phrase, its weight, and whether the line can be read in no other way.

    In a table, most lines have a comma or a semicolon before a weight, so a phrase with one needs quotes.
    """
    if len(line) > _LONGEST_LINE:
        raise LatticeworkError(f"it has over {_LONGEST_LINE} characters; give one phrase a line")
    phrase, weight, is_certain = line, 1.0, True
    if match := _WEIGHTED_LINE.fullmatch(line):
        number = float(match["weight"].replace(",", ".").replace("−", "-"))
        reads_as_text = match["weight"].isdigit() and not match["separator"].strip(" ")
        if not reads_as_text or number <= MAX_WEIGHT:
            phrase, is_certain = match["phrase"], not reads_as_text
            weight = _checked_weight(phrase, number)
    if "\t" in phrase:
        raise LatticeworkError(f"{line!r} is not a phrase with a number after its tab")
    if is_table and (phrase == line or not is_certain) and re.search("[,;]", _QUOTED.sub("", line)):
        raise LatticeworkError(
            f"{line!r} is not a phrase and a number, as the other lines are; put it in quotes"
        )
    return phrase, weight, is_certain


def weighted_phrases(hotwords: Hotwords | None) -> list[tuple[str, float]]:
    """Check hotwords in any of their forms. A lone string is one phrase, unless it names a file."""
    if isinstance(hotwords, os.PathLike) or (isinstance(hotwords, str) and _names_file(hotwords)):
        return read_hotwords(hotwords)
    if hotwords is None or isinstance(hotwords, str):
        return [_checked_entry(hotwords)] if hotwords else []
    if not isinstance(hotwords, Iterable):
        raise LatticeworkError(f"hotwords must be a list of phrases, not {type(hotwords).__name__}")
    return list(map(_checked_entry, hotwords.items() if isinstance(hotwords, Mapping) else hotwords))


def _names_file(text: str) -> bool:
    return text.lower().endswith(".txt") or os.path.isfile(text)  # noqa: PTH113 (Path raises on long text)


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
