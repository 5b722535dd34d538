"""The folder that training writes to, and the checkpoint that it keeps there until it is done."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from latticework._runtime.files import StrPath, blame
from latticework._runtime.store import Content, load_arrays, save_arrays
from latticework.errors import FileError
from latticework.models.gmm_hmm.folder import FILES

_KIND, _VERSION = "training checkpoint", 1
_STAGING = ".latticework-new-model"


class Output:
    """Making one checks that nobody's work would be lost, and creates the folder.

    A model takes long to make, so even one that is still as we wrote it is replaced only with `overwrite`.
    Then it stays whole until the new one is ready. Other files stay for good, and so do the `inputs`.
    """

    files: Sequence[str] = FILES
    """What an earlier model may have left, beginning with the files that mark a folder as a whole model."""

    checkpoint_name = "checkpoint.bin"
    _save, _load = staticmethod(save_arrays), staticmethod(load_arrays)

    def __init__(self, folder: StrPath, overwrite: bool, inputs: Iterable[StrPath] = ()) -> None:
        self.folder, self._overwrite = Path(folder), overwrite
        self.checkpoint = self.folder / self.checkpoint_name
        with blame(folder):
            if self.folder.exists() and not self.folder.is_dir():
                raise FileError(folder, "it is a file, and a model needs a folder")
            present = {path.resolve() for path in map(self.folder.joinpath, self.files) if path.exists()}
            for path in inputs if present else ():
                if Path(path).resolve() in present:
                    raise FileError(path, "it is an input, and would be overwritten; choose another folder")
            is_taken = any(not path.name.startswith(".") for path in self.folder.glob("*"))
            if is_taken and not overwrite and not self.checkpoint.exists():
                raise FileError(
                    folder, "it is not empty; choose another folder, or --overwrite the model there"
                )
            self._check_free(self.files)
            self.folder.mkdir(parents=True, exist_ok=True)

    def resume(self, job: str) -> Content[Any] | None:
        """What `save` last stored for this job, if anything."""
        if not self.checkpoint.exists():
            return None
        try:
            arrays, meta = self._load(self.checkpoint, _KIND, _VERSION)
            if meta.get("job") != job:
                raise FileError(self.checkpoint, "it is from unfinished training with other data or options")
        except FileError as error:
            if self._overwrite:
                return None
            raise FileError(error.path, f"{error.cause}; --overwrite starts again") from error
        # Copies, because Windows cannot replace a file that is mapped.
        return {name: np.asarray(array).copy() for name, array in arrays.items()}, meta

    def save(self, job: str, arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> None:
        self._save(self.checkpoint, _KIND, _VERSION, arrays, {**meta, "job": job})

    @contextmanager
    def new_model(self) -> Iterator[Path]:
        """An empty folder to write the model into. Once it is whole, it takes the place of the checkpoint.

        The main file of the old model goes first and that of the new one comes last, so a kill cannot leave a
        mix of two that loads.
        """
        staging = self.folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        try:
            with blame(self.folder):
                staging.mkdir()
                yield staging
                written = {path.name for path in staging.iterdir()}
                names = [*self.files, *written.difference(self.files)]
                self._check_free(names)  # training may have begun days ago
                for name in names:
                    (self.folder / name).unlink(missing_ok=True)
                for name in filter(written.__contains__, reversed(names)):
                    (staging / name).replace(self.folder / name)
                # A run that was killed while it wrote a checkpoint has left a large piece of one.
                for path in [self.checkpoint, *self.folder.glob(f".{'[0-9a-f]' * 32}.partial")]:
                    path.unlink(missing_ok=True)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _check_free(self, names: Iterable[str]) -> None:
        for path in map(self.folder.joinpath, names):
            if not self._overwrite and path.exists() and path.stat().st_size:
                raise FileError(path, "the new model would replace it; move it, or resume with --overwrite")
