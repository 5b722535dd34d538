"""How kernels are compiled and cached."""

import contextlib
import functools
import hashlib
import logging
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

# Numba's blanket fastmath also assumes that there are no infinities, and log 0 is one.
SAFE_FASTMATH = {"nsz", "arcp", "contract", "reassoc"}

_SOURCE_ROOT = Path(__file__).parents[__name__.count(".")]  # the folder that holds the package
_IMPORT = re.compile(r"^from (latticework[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate a function that Python calls: compiled at first use, cached on disk, free of the GIL."""
    if function is None:
        return functools.partial(kernel, **options)
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # With no writable folder Numba raises, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _KernelCache(function)
    return compiled


def inline(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate a helper that only kernels call. It is compiled into them."""
    if function is None:
        return functools.partial(inline, **options)
    return register_jitable(**{"forceinline": True, "error_model": "numpy", **options})(function)


class _KernelCache(FunctionCache):
    """Numba watches only a kernel's own file. This also watches all that the file imports from us."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except (AttributeError, ImportError, EOFError, pickle.UnpicklingError):
            # Numba reads the index before it checks the stamp, and an old one can name types that are gone.
            self.flush()
            found = None
        if found is None:
            _announce_compilation()
        return found


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("latticework").warning("Compiling kernels for this machine. Later runs skip this.")


@functools.cache
def _source_digest(path: Path) -> str:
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
