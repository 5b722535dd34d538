"""The array store: named arrays and a JSON header in one versioned file, read by memory mapping."""

import json
import math
import mmap
import os
import re
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from latticework._runtime.files import StrPath, atomic_write, blame
from latticework.errors import FileError

Array = TypeVar("Array")
Content = tuple[dict[str, Array], dict[str, Any]]
Migrations = Mapping[int, Callable[[dict[str, Array], dict[str, Any]], Content[Array]]]
"""For each older version of a format, the function that turns its arrays and `meta` into the next one's."""

_MAGIC = b"LATTICEW"
_PREFIX = len(_MAGIC) + 8
_ALIGNMENT = 64
_PLAIN_TYPE = re.compile(r"[<|][biuf][1248]")
_LONGEST_HEADER = 1 << 28
_MAPS_FILES = os.name != "nt"  # Windows can neither replace nor delete a file that is mapped


def save_arrays(
    path: StrPath, kind: str, version: int, arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]
) -> None:
    """Write arrays of plain numbers, and `meta` as JSON, as format `version` of `kind`.

    The file gets a checksum, unless `meta` has one that its reader checks.
    """
    layout, offset = {}, 0
    for name, array in arrays.items():
        layout[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": offset}
        offset += array.nbytes + -array.nbytes % _ALIGNMENT
    about = {"kind": kind, "version": version, "meta": meta, "arrays": layout}
    if "checksum" not in meta:
        about["checksum"] = checksum(arrays, about)
    header = json.dumps(about).encode()
    header += b" " * (-(_PREFIX + len(header)) % _ALIGNMENT)
    with atomic_write(path) as file:
        file.write(_MAGIC + len(header).to_bytes(8, "little") + header)
        for array in arrays.values():
            file.write(np.ascontiguousarray(array).reshape(-1).data)
            file.write(bytes(-array.nbytes % _ALIGNMENT))


def load_arrays(
    path: StrPath, kind: str, version: int, migrations: Migrations[np.ndarray] | None = None
) -> Content[np.ndarray]:
    """Map a stored file, and return its arrays and its `meta`, as format `version` has them.

    The arrays lie within the file, but their values are unchecked: validate indices before a kernel
    sees them. The mapping is copy-on-write, because Numba compiles read-only arrays as another type.
    """
    with blame(path), Path(path).open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise FileError(path, f"it is not a latticework {kind} file")
        if _MAPS_FILES:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        else:
            data = mmap.mmap(-1, file.seek(0, os.SEEK_END))  # unlike a bytearray, it is aligned
            file.seek(0)
            file.readinto(data)
    try:
        start = _PREFIX + int.from_bytes(data[len(_MAGIC) : _PREFIX], "little")
        if start > _LONGEST_HEADER:
            raise ValueError("not a header that save_arrays writes")
        header = json.loads(data[_PREFIX:start])
        if header["kind"] != kind:
            raise FileError(path, f"it holds a {header['kind']}, not a {kind}")
        upgrade = migration(path, kind, header["version"], version, migrations)
        arrays = {name: _view(data, start, **entry) for name, entry in header["arrays"].items()}
        if "checksum" in header and header.pop("checksum") != checksum(arrays, header):
            raise ValueError("the checksum differs")
        return upgrade(arrays, dict(header["meta"]))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FileError(path, f"the {kind} file is damaged or cut short") from error


def checksum(arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> int:
    """The CRC-32 of `meta`, as JSON gives it back, and of the arrays' bytes in the order of their names."""
    value = zlib.crc32(json.dumps(json.loads(json.dumps(meta)), sort_keys=True).encode())
    for name in sorted(arrays):
        value = zlib.crc32(np.ascontiguousarray(arrays[name]).reshape(-1).data, value)
    return value


def migration(
    path: StrPath, kind: str, found: int, version: int, migrations: Migrations[Array] | None
) -> Callable[[dict[str, Array], dict[str, Any]], Content[Array]]:
    """The function that takes a file's content from format `found` to `version`. Raises if there is none."""
    steps = migrations or {}
    if found > version or not all(each in steps for each in range(found, version)):
        advice = "; upgrade latticework" * (found > version)
        raise FileError(
            path, f"it has {kind} format {found}, and this release reads format {version}{advice}"
        )

    def upgrade(arrays: dict[str, Array], meta: dict[str, Any]) -> Content[Array]:
        for each in range(found, version):
            arrays, meta = steps[each](arrays, meta)
        return arrays, meta

    return upgrade


def _view(data: mmap.mmap, start: int, dtype: str, shape: list[int], offset: int) -> np.ndarray:
    is_plain = _PLAIN_TYPE.fullmatch(dtype) and all(
        type(number) is int and number >= 0 for number in (offset, *shape)
    )
    if not is_plain or offset % _ALIGNMENT:
        raise ValueError("not a layout that save_arrays writes")
    return np.frombuffer(data, dtype, math.prod(shape), start + offset).reshape(shape)
