"""The tables in which data sets list their clips: Common Voice's, Hugging Face's and LJ Speech's."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from latticework.errors import FileError

# The names of columns, the surest first.
FILE_COLUMNS = ("audio_filepath", "file_name", "path")
TEXT_COLUMNS = ("text", "sentence", "transcription", "transcript", "normalized_text")
SPEAKER_COLUMNS = ("speaker", "speaker_id", "client_id")

_DELIMITERS = ",\t;|"
_TITLE_LINES = 10
_DOUBLED_QUOTES = re.compile(r'"(?=.*""(?!$)|.*"""$)((?:[^"]|"")*)"')


class Row(NamedTuple):
    """A line's number, and its cells by the names of their columns."""

    line: int
    cells: Mapping[str, Any]

    def first(self, names: tuple[str, ...]) -> Any:
        """The first of these cells that the row has."""
        return next((self.cells[name] for name in names if self.cells.get(name) is not None), None)


def table_rows(path: Path, content: str) -> Iterator[Row] | None:
    """None if the content is no list of clips. Files are named from the table's folder."""
    lines = content.split("\n")
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        delimiter = max(_DELIMITERS, key=line.count)
        names = [re.sub("[ -]", "_", cell.strip(' "').lower()) for cell in line.split(delimiter)]
        if not set(names).isdisjoint(FILE_COLUMNS):
            is_quoted = delimiter in ",;" or line.startswith('"')
            cells = (_quoted if is_quoted else _unquoted)(path, lines, number, delimiter)
            return _named(path, names, cells, delimiter)
    if 2 * sum("|" in line for line in lines) > sum(bool(line.strip()) for line in lines):
        return _lj_speech(path, lines)
    return None


def _quoted(path: Path, lines: list[str], first: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines)) + len(lines)))
    body = (line + "\n" for line in lines[first:])
    reader, number = csv.reader(body, delimiter=delimiter, strict=True), first + 1
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num + 1
    except csv.Error as error:
        raise FileError(path, "a cell's quotation marks do not pair up", number) from error


def _unquoted(path: Path, lines: list[str], first: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """A quotation mark is text, and may be left open. Only doubled ones show that the cell is quoted."""
    for number, line in enumerate(lines[first:], first + 1):
        cells = ((_DOUBLED_QUOTES.fullmatch(cell), cell) for cell in line.split(delimiter))
        yield number, [quoted[1].replace('""', '"') if quoted else cell for quoted, cell in cells]


def _named(path: Path, names: list[str], rows: Iterator[tuple[int, list[str]]], mark: str) -> Iterator[Row]:
    last = len(names) - 1
    # Common Voice names its clips from the folder that holds them.
    in_clips = "path" in names and (path.parent / "clips").is_dir()
    for number, cells in rows:
        if not "".join(cells).strip():
            continue
        if "".join(cells[last + 1 :]).strip():
            if names[last] not in TEXT_COLUMNS:  # commas in a last column are often left unquoted
                raise FileError(path, f"it has {len(cells)} cells, and the header {len(names)}", number)
            cells[last:] = [mark.join(cells[last:])]
        row = {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
        if in_clips and (name := row.get("path")) and "/" not in name:
            row["path"] = f"clips/{name}" + ".mp3" * ("." not in name)  # the first releases give no suffix
        yield Row(number, row)


def _lj_speech(path: Path, lines: list[str]) -> Iterator[Row]:
    """An id, the text, and perhaps the text with its numbers as words, which is the one to take."""
    folder = "wavs/" * (path.parent / "wavs").is_dir()
    first = int(lines[0] == "sep=|")
    for number, cells in (_quoted if lines[first].startswith('"') else _unquoted)(path, lines, first, "|"):
        name, *texts = [cell.strip() for cell in cells] or [""]
        if name:
            if not texts or any(texts[2:]):
                raise FileError(path, "each line must be id|text or id|text|normalised text", number)
            file = folder * ("/" not in name) + name + ".wav" * (not name.lower().endswith(".wav"))
            yield Row(number, {"file_name": file, "text": texts[:2][-1] or texts[0]})
