"""The folder that training writes to, and the checkpoint that it keeps there until it is done."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latticework._runtime.files import StrPath, blame
from latticework._runtime.store import Content, load_arrays, save_arrays
from latticework.errors import FileError
from latticework.io.outputs import Outputs
from latticework.models.gmm_hmm.folder import FILES

_KIND, _VERSION = "training checkpoint", 1
_STAGING = ".latticework-new-model"


class CheckpointFile(NamedTuple):
    name: str
    save: Callable[..., None]
    load: Callable[..., Content[Any]]


_ARRAY_STORE = CheckpointFile("checkpoint.bin", save_arrays, load_arrays)


class Output:
    """Making one checks that nobody's work would be lost, and creates the folder.

    A model takes long to make, so even one that is still as we wrote it is replaced only with `overwrite`.
    Then it stays whole until the new one is ready. Other files stay for good, and so do the `inputs`.
    `files` are what an earlier model may have left, beginning with those that mark a folder as a whole model.
    """

    def __init__(
        self,
        folder: StrPath,
        overwrite: bool,
        inputs: Sequence[StrPath | None] = (),
        files: Sequence[str] = FILES,
        checkpoint: CheckpointFile = _ARRAY_STORE,
    ) -> None:
        self.folder, self._files, self._inputs, self._overwrite = Path(folder), files, inputs, overwrite
        self.checkpoint, self._save, self._load = self.folder / checkpoint.name, *checkpoint[1:]
        with blame(folder):
            if self.folder.exists() and not self.folder.is_dir():
                raise FileError(folder, "it is a file, and a model needs a folder")
            is_taken = any(not path.name.startswith(".") for path in self.folder.glob("*"))
            if is_taken and not overwrite and not self.checkpoint.exists():
                raise FileError(folder, "it is not empty; choose another, or --overwrite the model there")
            self.folder.mkdir(parents=True, exist_ok=True)
        self._check_free(files)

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
        return {name: np.asarray(array) for name, array in arrays.items()}, meta

    def holds(self, job: str) -> bool:
        """Whether there is a checkpoint of this job. It is for `resume` to report a damaged one."""
        with suppress(FileError):
            return self._load(self.checkpoint, _KIND, _VERSION)[1].get("job") == job
        return False

    def save(self, job: str, arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> None:
        self._save(self.checkpoint, _KIND, _VERSION, arrays, {**meta, "job": job})

    def write_model(self, write: Callable[[Path], None]) -> None:
        """`write` gets an empty folder. Once the model there is whole, it takes the checkpoint's place.

        The main file of the old model goes first and that of the new one comes last, so a kill cannot leave a
        mix of two that loads.
        """
        staging = self.folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        try:
            with blame(self.folder):
                staging.mkdir()
                write(staging)
                written = {path.name for path in staging.iterdir()}
                names = [*self._files, *written.difference(self._files)]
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
        for name in names:
            Outputs(self.folder / name, inputs=self._inputs, overwrite=self._overwrite).check()
