"""Text of any size, a block of whole lines at a time."""

import io
import os
from collections.abc import Iterable, Iterator
from itertools import islice

from latticework.errors import FileError, LatticeworkError
from latticework.io.files import StrPath, open_bytes

Paths = StrPath | Iterable[StrPath]
Texts = Iterable[Iterable[str]]  # each text as its blocks

_BLOCK_CHARACTERS = 1 << 20
_SENTENCES_A_BLOCK = 10_000


def read_blocks(path: StrPath, encoding: str) -> Iterator[str]:
    """The text in pieces that each end with a newline, without a byte order mark."""
    advice = f"it is not {encoding.upper()} text; name its encoding with --encoding"
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding)
            while block := text.read(_BLOCK_CHARACTERS):
                if "\0" in block:
                    raise FileError(path, advice)
                block += text.readline()
                yield block.removeprefix("\ufeff") + "\n" * (block[-1] != "\n")
        except UnicodeError as error:
            raise FileError(path, advice) from error
        except LookupError as error:
            raise LatticeworkError(f"there is no text encoding named {encoding!r}") from error


def file_blocks(paths: Paths, encoding: str) -> Texts:
    """The blocks of one file or of several."""
    return [
        read_blocks(path, encoding) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def sentence_blocks(sentences: Iterable[str]) -> Iterator[str]:
    """Strings as the blocks of a file, with a blank line after each so that no two are ever joined."""
    remaining = iter([sentences] if isinstance(sentences, str) else sentences)
    while batch := list(islice(remaining, _SENTENCES_A_BLOCK)):
        yield "\n\n".join(batch) + "\n\n"
