"""How kernels are compiled and cached."""

import contextlib
import functools
import glob
import hashlib
import logging
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import register_jitable

# Numba's blanket fastmath also assumes that there are no infinities, and log 0 is one.
SAFE_FASTMATH = {"nsz", "arcp", "contract", "reassoc"}

before_compiling: list[Callable[[str], None]] = []
"""Each is called with the module of a kernel that is not in the cache, and may put it there."""

# No function is called through a C pointer, and the wrapper for that would be a second copy to compile.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCE_ROOT = Path(__file__).parents[__name__.count(".")]  # the folder that holds the package
_IMPORT = re.compile(r"^from (latticework[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate a function that Python calls: compiled at first use, cached on disk, free of the GIL."""
    if function is None:
        return functools.partial(kernel, **options)
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    # With no writable folder Numba raises, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _KernelCache(function)
    return compiled


def inline(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate a helper that only kernels call. It is compiled into them."""
    if function is None:
        return functools.partial(inline, **options)
    return register_jitable(**{"forceinline": True, **_OPTIONS, **options})(function)


class _KernelCache(FunctionCache):
    """Numba's cache, with files of our own. It has no public way to change what it watches or trusts."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = numba.__version__ + _source_digest(Path(function.__code__.co_filename))
        self._cache_file = _KernelFiles(Path(self.cache_path), self._impl.filename_base, stamp.encode())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it can compile, which takes a third of a short command."""
        rtsys.initialize(context)
        if found := self._load_overload(signature, context):
            return found
        _announce_compilation()
        for prepare in before_compiling:
            prepare(self._py_func.__module__)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # with a full disk, the next process compiles again
            super().save_overload(signature, compiled)


class _KernelFiles(NamedTuple):
    """One file for each signature of a kernel, which begins with a SHA-256 of the stamp and of the rest.

    So neither stale nor damaged machine code is ever loaded. Numba's own files have no checksum, and share
    an index that a full disk or a second process can leave pointing at the wrong code.
    """

    folder: Path
    name: str
    stamp: bytes

    def load(self, key: object) -> Any:
        with contextlib.suppress(OSError, AttributeError, ImportError):  # it can name types that are gone
            content = self._path(key).read_bytes()
            if content == self._sealed(content[32:]):
                stored_key, compiled = pickle.loads(content[32:])
                if stored_key == key:
                    return compiled
        return None

    def save(self, key: object, compiled: object) -> None:
        self._path(key).unlink(missing_ok=True)
        self._path(key).write_bytes(self._sealed(dumps((key, compiled))))

    def flush(self) -> None:
        for path in self.folder.glob(f"{glob.escape(self.name)}.*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        return self.folder / f"{self.name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"

    def _sealed(self, content: bytes) -> bytes:
        return hashlib.sha256(self.stamp + content).digest() + content


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("latticework").warning("Compiling kernels for this machine. Later runs skip this.")


@functools.cache
def _source_digest(path: Path) -> str:
    """Numba watches only a kernel's own file. This covers all that the file imports from us as well.

    Imports are found by their text, which is why those of this package are all absolute.
    """
    reached, pending = {path}, [path]
    while pending:
        fresh = _imported_files(pending.pop()) - reached
        reached |= fresh
        pending += fresh
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(reached))).hexdigest()


@functools.cache
def _imported_files(path: Path) -> frozenset[Path]:
    candidates = []
    for module, names in _IMPORT.findall(path.read_text("utf-8")):
        base = _SOURCE_ROOT.joinpath(*module.split("."))
        candidates += [base.with_suffix(".py"), base / "__init__.py"]
        candidates += [base / f"{name}.py" for name in re.findall(r"\w+", names)]
    return frozenset(file for file in candidates if file.is_file())
