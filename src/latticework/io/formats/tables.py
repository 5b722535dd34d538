"""Tables of ids and texts: `id text` lines, and CSV or TSV as spreadsheets and data sets save them."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from latticework.errors import FileError
from latticework.io.delimited import DELIMITERS, by_id, id_lines, possible_headers, split_rows

Texts = dict[str, str]

REFERENCE_COLUMN = r"(?:ref(?:erence)?|(?:ground ?)?truth|target)(?: text)?"
HYPOTHESIS_COLUMN = r"(?:hyp(?:othesis)?|pred(?:iction|icted)?)(?: text)?"
# The names of columns, the surest first.
_ID_COLUMNS = (
    r"(?:utt(?:erance)?|segment)? ?(?:id|key)|utt",
    r"(?:audio|wav|rec(?:ording)?|clip|sample)? ?(?:id|file ?(?:name|path)?|path)",
    r"audio|wav|recording|clip|name|utterance",
)
_TEXT_COLUMNS = (
    r"text|sentence|transcript(?:ion)?|wrd",
    r"(?:normali[sz]ed|raw) (?:text|transcript\w*)|words|utterance",
)
_NO_ID_COLUMN = rf"{REFERENCE_COLUMN}|{HYPOTHESIS_COLUMN}|(?:start|begin)(?: ?time)?|time(?: ?stamp)?|speaker"
_FIRST_CELL = re.compile(rf'^"?[^\s"{DELIMITERS}]+"? ?([{DELIMITERS}])', re.MULTILINE)


class _Layout(NamedTuple):
    delimiter: str
    first_line: int  # of the rows, from 0
    id_column: int | None
    text_column: int
    width: int | None  # as the header has it


def read_lines(path: Path, content: str) -> Texts:
    """`id text` lines, of which the first may be a header."""
    header = rf"(?i)\A\s*+(?:{_ID_COLUMNS[0]}|utt_id) +(?:{_TEXT_COLUMNS[0]})(?=\n)"
    return id_lines(path, re.sub(header, "", content))


def read_columns(path: Path, content: str, own_column: str, is_table: bool) -> Texts | str:
    """The texts by id, or as one if there are no ids.

    Unless the file `is_table` by its name, it needs a header that names both columns. Where a table holds
    both sides, `own_column` matches the name of this one.
    """
    lines = content.split("\n")
    layout = _header(lines, own_column, is_table)
    if layout is None and is_table and (marks := _FIRST_CELL.findall(content)):
        is_each_row = 2 * len(marks) > len(content.strip().split("\n"))
        layout = _Layout(max(DELIMITERS, key=marks.count), 0, 0, 1, None) if is_each_row else None
    if layout is None:
        return content
    rows = list(_rows(path, lines, layout))
    if layout.id_column is None:
        return "\n".join(text for *_, text in rows)
    return by_id(path, (row for row in rows if row[1]))


def _header(lines: list[str], own_column: str, is_table: bool) -> _Layout | None:
    def column(names: list[str], patterns: Iterable[str], taken: int | None = None) -> int | None:
        found = (at for pattern in patterns for at, name in enumerate(names) if re.fullmatch(pattern, name))
        return next((at for at in found if at != taken), None)

    for number, delimiter, names in possible_headers(lines):
        if (text := column(names, [own_column, *_TEXT_COLUMNS])) is not None:
            key = column(names, _ID_COLUMNS, text)
            if key is not None or is_table:
                if key is None and text and not re.fullmatch(_NO_ID_COLUMN, names[0]):
                    key = 0
                return _Layout(delimiter, number, key, text, len(names))
    return None


def _rows(path: Path, lines: list[str], layout: _Layout) -> Iterator[tuple[int, str, str]]:
    delimiter, first, key, text, width = layout
    # Commas in a last column are often left unquoted.
    is_last = delimiter in ",;" and (width is None or text == width - 1)
    rows = split_rows(path, lines, first, delimiter, keep_spaces=is_last)
    if is_last and width is None and min((len(row) for _, row in rows if len(row) > 1), default=0) > 2:
        raise FileError(path, 'it has over two columns; give it a header that names "id" and "text"')
    if key is not None:
        rows = [(number, row) for number, row in rows if len(row) > 1 and row[0] != "sep="]  # no title
    if width is None and rows:
        # A header in words that we do not know stands out from ids that all have a digit or a suffix.
        is_id = [re.search(r"[\d.]", row[0]) is not None for _, row in rows]
        if len(rows) > 2 and not is_id[0] and all(is_id[1:]) and len(rows[0][1][1].split()) == 1:
            del rows[0]
        text = text if is_last else _text_column([row for _, row in rows])
    for number, row in rows:
        said = delimiter.join(row[text : None if is_last else text + 1])
        yield number, "" if key is None else "".join(row[key : key + 1]).strip(' "'), said


def _text_column(rows: list[list[str]]) -> int:
    """The first after the ids with nearly as many letters as any. A speaker or a duration has few."""
    columns = list(zip_longest(*rows, fillvalue=""))[1:]
    sizes = [sum(map(str.isalpha, "".join(set(column)))) for column in columns]
    return next(at for at, size in enumerate(sizes, 1) if 3 * size >= 2 * max(sizes))
