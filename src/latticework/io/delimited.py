"""What the tables of corpora and of references share: `id value` lines, and rows as CSV and TSV have them."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from latticework.errors import FileError

DELIMITERS = "\t|;,"

Cells = tuple[int, list[str]]
"""The number of the line on which a row begins, and its cells."""

_TITLE_LINES = 10
_LONGEST_HEADER = 10_000  # characters
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


def by_id(path: Path, rows: Iterable[tuple[int, str, str]]) -> dict[str, str]:
    """Gather rows of a line's number, an id and a value."""
    values: dict[str, str] = {}
    for number, key, value in rows:
        if values.setdefault(key, value.strip()) != value.strip():
            raise FileError(path, f"the id {key} stands twice, with different values", number)
    return values


def id_lines(path: Path, content: str) -> dict[str, str]:
    """`id value` lines. A value may be empty."""
    lines = enumerate((line.split(None, 1) for line in content.split("\n")), 1)
    return by_id(path, ((number, fields[0], "".join(fields[1:])) for number, fields in lines if fields))


def possible_headers(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """For each of the first lines its number, its delimiter, and its cells as names such as "file name"."""
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        delimiter = max(DELIMITERS, key=line.count) if re.search(f"[{DELIMITERS}]", line) else ","
        cells = line[:_LONGEST_HEADER].split(delimiter)
        yield number, delimiter, [re.sub("[_-]", " ", cell.strip(' "')).lower() for cell in cells]


def split_rows(path: Path, lines: list[str], first: int, delimiter: str, keep_spaces: bool) -> list[Cells]:
    """The rows from `lines[first]` on. `keep_spaces` keeps those after a delimiter, to join cells again.

    Common Voice and LJ Speech quote no cells. So between tabs or bars a quotation mark is text, and may be
    left open. Only a quoted first cell, a line end in a cell, or doubled marks show that it is not.
    """
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines)) + len(lines)))
    body = (line + "\n" for line in lines[first:])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=not keep_spaces, strict=True)
    rows, number = [], first + 1
    try:
        for cells in reader:
            rows.append((number, cells))
            number = first + reader.line_num + 1
    except csv.Error as error:
        if delimiter in ",;":
            raise FileError(path, "a cell's quotation marks do not pair up", number) from error
    else:
        broken = [cell for _, cells in rows for cell in cells if "\n" in cell]
        is_quoted = broken or any(line.startswith('"') for line in lines[max(first - 1, 0) : first + 1])
        if delimiter in ",;" or (is_quoted and not any(delimiter in cell for cell in broken)):
            return rows
    numbered = enumerate(lines[first:], first + 1)
    return [(number, list(map(_unquoted, line.split(delimiter)))) for number, line in numbered]


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted and '"' in quoted[1] else cell
