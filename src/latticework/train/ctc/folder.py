"""The output folder of `train ctc`: a checkpoint until it is done, the curves, and at last the model."""

from collections.abc import Mapping
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from latticework._runtime.files import blame
from latticework.models.conformer import WEIGHTS
from latticework.models.gmm_hmm.folder import SYSTEM
from latticework.nn.tensor_file import load_tensors, save_tensors
from latticework.train.output import Output

_KIND, _VERSION = "training checkpoint", 1
_HUGGING_FACE_FILES = (
    "config.json",
    "model.safetensors",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "vocab.json",
    "added_tokens.json",
    "special_tokens_map.json",
)


class Folder(Output):
    # Whatever an earlier model of any kind left must go, or it would be loaded with the new one or for it.
    files = (SYSTEM, WEIGHTS, *_HUGGING_FACE_FILES)
    checkpoint_name = "checkpoint.safetensors"

    def _load(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return load_tensors(self.checkpoint, _KIND, _VERSION)

    def save(self, job: str, arrays: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
        save_tensors(self.checkpoint, _KIND, _VERSION, arrays, {**meta, "job": job})

    def close(self) -> None:
        """A run that was killed while it wrote a checkpoint has left a large piece of one."""
        super().close()
        with blame(self.folder):
            for piece in self.folder.glob(f".{'[0-9a-f]' * 32}.partial"):
                piece.unlink()

    def curves(self, done: int) -> SummaryWriter:
        """TensorBoard hides whatever an earlier run drew after `done` steps."""
        with blame(self.folder / "curves"):
            return SummaryWriter(self.folder / "curves", purge_step=done + 1)
