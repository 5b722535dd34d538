"""The folder that training writes to, and the checkpoint that it keeps there until it is done."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from latticework._runtime.files import StrPath, blame
from latticework._runtime.store import load_arrays, save_arrays
from latticework.errors import FileError
from latticework.models.gmm_hmm.folder import FILES

_KIND, _VERSION = "training checkpoint", 1


class Output:
    """Making one checks that nobody's work would be lost, and creates the folder.

    With `overwrite`, an earlier model stays whole until the new one is ready, and other files stay for good.
    """

    files: Sequence[str] = FILES
    checkpoint_name = "checkpoint.bin"

    def __init__(self, folder: StrPath, overwrite: bool, inputs: Iterable[StrPath] = ()) -> None:
        self.folder, self._overwrite = Path(folder), overwrite
        self.checkpoint = self.folder / self.checkpoint_name
        written = {(self.folder / name).resolve() for name in self.files}
        for path in inputs:
            if Path(path).resolve() in written:
                raise FileError(path, "it is an input, and would be overwritten; choose another folder")
        with blame(folder):
            if self.folder.exists() and not self.folder.is_dir():
                raise FileError(folder, "it is a file, and a model needs a folder")
            is_taken = any(not path.name.startswith(".") for path in self.folder.glob("*"))
            if is_taken and not overwrite and not self.checkpoint.exists():
                raise FileError(
                    folder, "it is not empty; choose another folder, or --overwrite the model there"
                )
            self.folder.mkdir(parents=True, exist_ok=True)

    def resume(self, job: str) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """What `save` last stored for this job, if anything."""
        if not self.checkpoint.exists():
            return None
        try:
            arrays, meta = self._load()
            if meta.get("job") != job:
                raise FileError(self.checkpoint, "it is from unfinished training with other data or options")
        except FileError as error:
            if self._overwrite:
                return None
            raise FileError(error.path, f"{error.cause}; --overwrite starts again") from error
        return arrays, meta

    def _load(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays, meta = load_arrays(self.checkpoint, _KIND, _VERSION)
        # Copies, because Windows cannot replace a file that is mapped.
        return {name: array.copy() for name, array in arrays.items()}, meta

    def save(self, job: str, arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> None:
        save_arrays(self.checkpoint, _KIND, _VERSION, arrays, {**meta, "job": job})

    def clear_model(self) -> None:
        """Remove an earlier model, main file first, so that a kill cannot leave a mix of two."""
        with blame(self.folder):
            for name in self.files:
                (self.folder / name).unlink(missing_ok=True)

    def close(self) -> None:
        with blame(self.checkpoint):
            self.checkpoint.unlink(missing_ok=True)
