"""Loading and saving, in whichever of OpenFst's formats."""

import gzip
from contextlib import nullcontext
from pathlib import Path

from latticework._runtime.files import StrPath, atomic_write, open_bytes, read_text
from latticework.errors import FileError, LatticeworkError
from latticework.fst import binary_format, text_format
from latticework.fst.core import Fst, rearranged
from latticework.fst.semiring import Semiring
from latticework.fst.symbols import SymbolTable


def load(
    path: StrPath,
    inputs: SymbolTable | StrPath | None,
    outputs: SymbolTable | StrPath | None,
    acceptor: bool | None,
    encoding: str,
) -> Fst:
    input_symbols, output_symbols = _table(inputs, encoding), _table(outputs, encoding)
    try:
        with open_bytes(path) as file:
            head = file.read(len(binary_format.MAGIC))
            fst = binary_format.decode(file) if head == binary_format.MAGIC else None
    except FileError:
        raise
    except LatticeworkError as error:
        raise FileError(path, str(error)) from None
    if not head:
        raise FileError(path, "the file is empty")
    if fst is None:
        return text_format.parse(read_text(path, encoding), path, input_symbols, output_symbols, acceptor)
    input_symbols, output_symbols = input_symbols or fst.input_symbols, output_symbols or fst.output_symbols
    return rearranged(fst, input_symbols=input_symbols, output_symbols=output_symbols)


def _table(source: SymbolTable | StrPath | None, encoding: str) -> SymbolTable | None:
    return source if source is None or isinstance(source, SymbolTable) else SymbolTable.load(source, encoding)


def save(fst: Fst, path: StrPath, format: str | None, semiring: Semiring) -> None:
    name = Path(path).name.lower()
    format = format or ("text" if name.removesuffix(".gz").endswith(".txt") else "vector")
    if format not in ("vector", "const", "text"):
        raise LatticeworkError(f"there is no FST format {format!r}; choose from vector, const, text")
    # An FST with no start is a blank line, since an empty file is more often an accident.
    pieces = (
        [(fst.to_text() or "\n").encode()]
        if format == "text"
        else binary_format.encode(fst, format, semiring)
    )
    with (
        atomic_write(path) as raw,
        gzip.GzipFile("", "wb", 6, raw, 0) if name.endswith(".gz") else nullcontext(raw) as file,
    ):
        file.writelines(pieces)
