"""Tables of ids and texts: `id text` lines, and CSV or TSV as spreadsheets and data sets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from latticework.errors import FileError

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
_DELIMITERS = "\t|;,"
_TITLE_LINES = 10
_FIRST_CELL = re.compile(rf'^"?[^\s"{_DELIMITERS}]+"? ?([{_DELIMITERS}])', re.MULTILINE)


class _Layout(NamedTuple):
    delimiter: str
    first_line: int  # of the rows, from 0
    id_column: int | None
    text_column: int
    width: int | None  # as the header has it


def by_id(path: Path, rows: Iterable[tuple[int, str, str]]) -> Texts:
    """Gather rows of a line's number, an id and a text."""
    texts: Texts = {}
    for number, key, text in rows:
        if texts.setdefault(key, text.strip()) != text.strip():
            raise FileError(path, f"the id {key} stands twice, with different values", number)
    return texts


def read_lines(path: Path, content: str) -> Texts:
    """`id text` lines. A text may be empty, and the first line a header."""
    content = re.sub(rf"(?i)\A\s*(?:{_ID_COLUMNS[0]}|utt_id) +(?:{_TEXT_COLUMNS[0]})(?=\n)", "", content)
    lines = enumerate((line.split(None, 1) for line in content.split("\n")), 1)
    return by_id(path, ((number, fields[0], "".join(fields[1:])) for number, fields in lines if fields))


def read_columns(path: Path, content: str, own_column: str, is_table: bool) -> Texts | str:
    """The texts by id, or as one if there are no ids.

    Unless the file `is_table` by its name, it needs a header that names both columns. Where a table holds
    both sides, `own_column` matches the name of this one.
    """
    layout = _header(content, own_column, is_table)
    if layout is None and is_table and (marks := _FIRST_CELL.findall(content)):
        is_each_row = 2 * len(marks) > len(content.strip().split("\n"))
        layout = _Layout(max(_DELIMITERS, key=marks.count), 0, 0, 1, None) if is_each_row else None
    if layout is None:
        return content
    rows = list(_rows(path, content, layout))
    if layout.id_column is None:
        return "\n".join(text for *_, text in rows)
    return by_id(path, (row for row in rows if row[1]))


def _header(content: str, own_column: str, is_table: bool) -> _Layout | None:
    def column(names: list[str], patterns: Iterable[str], taken: int | None = None) -> int | None:
        found = (at for pattern in patterns for at, name in enumerate(names) if re.fullmatch(pattern, name))
        return next((at for at in found if at != taken), None)

    for number, line in enumerate(content.split("\n", _TITLE_LINES)[:_TITLE_LINES], 1):
        delimiter = max(_DELIMITERS, key=line.count)
        names = [re.sub("[_-]", " ", cell.strip(' "')).lower() for cell in line[:1000].split(delimiter)]
        if (text := column(names, [own_column, *_TEXT_COLUMNS])) is not None:
            key = column(names, _ID_COLUMNS, text)
            if key is not None or is_table:
                if key is None and text and not re.fullmatch(_NO_ID_COLUMN, names[0]):
                    key = 0
                return _Layout(delimiter if len(names) > 1 else ",", number, key, text, len(names))
    return None


def _rows(path: Path, content: str, layout: _Layout) -> Iterator[tuple[int, str, str]]:
    delimiter, first, key, text, width = layout
    body = "".join(content.split("\n", first)[first:])
    # Commas in a last column are often left unquoted.
    is_last = delimiter in ",;" and (width is None or text == width - 1)
    limit = csv.field_size_limit(max(len(body), 1 << 17))
    try:
        reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=not is_last, strict=True)
        rows = [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        if delimiter in ",;":
            raise FileError(
                path, "a cell's quotation marks do not pair up", first + reader.line_num
            ) from error
        rows = []
    finally:
        csv.field_size_limit(limit)
    # Common Voice and LJ Speech quote no cells, so a quotation mark there is text and may be left open.
    if delimiter not in ",;" and (
        not rows or any(delimiter in cell and "\n" in cell for _, row in rows for cell in row)
    ):
        rows = [(number, line.split(delimiter)) for number, line in enumerate(body.split("\n"), 1)]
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
        yield first + number, "" if key is None else "".join(row[key : key + 1]).strip(' "'), said


def _text_column(rows: list[list[str]]) -> int:
    """The first after the ids with nearly as many letters as any. A speaker or a duration has few."""
    columns = list(zip_longest(*rows, fillvalue=""))[1:]
    sizes = [sum(map(str.isalpha, "".join(set(column)))) for column in columns]
    return next(at for at, size in enumerate(sizes, 1) if 3 * size >= 2 * max(sizes))
