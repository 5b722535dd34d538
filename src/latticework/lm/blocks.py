"""Text files of any size, a block of whole lines at a time."""

import io
from collections.abc import Iterator

from latticework.errors import FileError, LatticeworkError
from latticework.io.files import StrPath, open_bytes

BLOCK_CHARACTERS = 1 << 20


def read_blocks(path: StrPath, encoding: str) -> Iterator[str]:
    """The text in pieces that each end with a newline, without a byte order mark."""
    advice = f"it is not {encoding.upper()} text; name its encoding with --encoding"
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding)
            while block := text.read(BLOCK_CHARACTERS):
                if "\0" in block:
                    raise FileError(path, advice)
                block += text.readline()
                yield block.removeprefix("\ufeff") + "\n" * (block[-1] != "\n")
        except UnicodeError as error:
            raise FileError(path, advice) from error
        except LookupError as error:
            raise LatticeworkError(f"there is no text encoding named {encoding!r}") from error
