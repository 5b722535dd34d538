"""Files with an entry a line, such as lexicons and hotword lists, as editors and spreadsheets save them."""

import csv
import re
from contextlib import suppress

from latticework._runtime.files import StrPath, read_blocks
from latticework.errors import FileError

MAX_LINES, LONGEST_ENTRY = 5_000_000, 10_000
_MOST_CHARACTERS = 1 << 28

_COLUMN = re.compile(
    r"(?:hot ?|key ?)?(?:word|phrase|term)s?|graphemes?|orthography|spelling|phones|phonemes|pronunciations?"
    r"|transcription|ipa|arpabet|prob|probability|weight|boost|score|bonus|热词|词语?|单词|发音|读音|拼音|权重|概率",
    re.IGNORECASE,
)
_WRAPPING = re.compile(r"sep=.|```\w*")


def read_list(path: StrPath, encoding: str) -> list[str]:
    """The lines of a file. Those that only wrap the list, such as a row of column names, are left blank."""
    lines, size = [], 0
    for block in read_blocks(path, encoding, LONGEST_ENTRY):
        lines += block.split("\n")[:-1]
        size += len(block)
        if len(lines) > MAX_LINES or size > _MOST_CHARACTERS:
            raise FileError(
                path, f"it is past the limit of {MAX_LINES:,} lines or {_MOST_CHARACTERS:,} characters"
            )
    if len(longest := max(lines, key=len, default="")) > LONGEST_ENTRY:
        cause = f"it has over {LONGEST_ENTRY:,} characters; give one entry a line"
        raise FileError(path, cause, lines.index(longest) + 1)
    for index in *range(len(lines))[:5], *range(len(lines))[-2:]:
        is_header = index < 5 and _is_header(lines[index])
        # A title above the header fills one cell, so a spreadsheet pads its row.
        if is_header and all(row[-1:] in "\t,;" for row in lines[:index]):
            lines[:index] = [""] * index
        if is_header or _WRAPPING.fullmatch(lines[index]):
            lines[index] = ""
    return lines


def cells(line: str, delimiter: str) -> list[str]:
    """The cells of one row, without their quotes and the white space around them.

    Empty cells keep their places, except the last ones, with which a spreadsheet pads its short rows.
    A line whose quotes are not a spreadsheet's, such as `"Jaws" sequel`, keeps them as text.
    """
    row = line.split(delimiter)
    if '"' in line:
        with suppress(csv.Error):
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    row = list(map(str.strip, row))
    while row and not row[-1]:
        row.pop()
    return row


def _is_header(line: str) -> bool:
    """Without a mark between its columns, a header cannot be told from a phrase."""
    rows = (cells(line, delimiter) for delimiter in "\t,;，")
    return any(len(row) > 1 and all(map(_COLUMN.fullmatch, row)) for row in rows)
