"""The tables in which data sets list their clips: Common Voice's, Hugging Face's and LJ Speech's."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from latticework.errors import FileError
from latticework.io.delimited import possible_headers, split_rows

# The names of columns, the surest first.
FILE_COLUMNS = ("audio_filepath", "file_name", "path")
TEXT_COLUMNS = ("text", "sentence", "transcription", "transcript", "normalized_text")
SPEAKER_COLUMNS = ("speaker", "speaker_id", "client_id")
TIME_COLUMNS = ("offset", "duration")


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
    for number, delimiter, header in possible_headers(lines):
        names = [name.replace(" ", "_") for name in header]
        if not set(names).isdisjoint(FILE_COLUMNS):
            return _named(path, names, lines, number, delimiter)
    if 2 * sum("|" in line for line in lines) > sum(bool(line.strip()) for line in lines):
        return _lj_speech(path, lines)
    return None


def _named(path: Path, names: list[str], lines: list[str], first: int, mark: str) -> Iterator[Row]:
    last = len(names) - 1
    # Common Voice names its clips from the folder that holds them.
    in_clips = "path" in names and (path.parent / "clips").is_dir()
    for number, cells in split_rows(path, lines, first, mark, keep_spaces=names[last] in TEXT_COLUMNS):
        if not "".join(cells).strip():
            continue
        if "".join(cells[last + 1 :]).strip():
            if names[last] not in TEXT_COLUMNS:  # commas in a last column are often left unquoted
                raise FileError(path, f"it has {len(cells)} cells, and the header {len(names)}", number)
            cells[last:] = [mark.join(cells[last:])]
        row = {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
        if mark == ";":  # which spreadsheets write where the comma is the decimal mark
            row |= {name: row[name].replace(",", ".") for name in TIME_COLUMNS if name in row}
        if in_clips and (name := row.get("path")) and "/" not in name:
            row["path"] = f"clips/{name}" + ".mp3" * ("." not in name)  # the first releases give no suffix
        yield Row(number, row)


def _lj_speech(path: Path, lines: list[str]) -> Iterator[Row]:
    """An id, the text, and perhaps the text with its numbers as words, which is the one to take."""
    folder = "wavs/" * (path.parent / "wavs").is_dir()
    for number, cells in split_rows(path, lines, int(lines[0] == "sep=|"), "|", keep_spaces=False):
        name, *texts = [cell.strip() for cell in cells] or [""]
        if name:
            if not texts or any(texts[2:]):
                raise FileError(path, "each line must be id|text or id|text|normalised text", number)
            file = folder * ("/" not in name) + name + ".wav" * (not name.lower().endswith(".wav"))
            yield Row(number, {"file_name": file, "text": texts[:2][-1] or texts[0]})
