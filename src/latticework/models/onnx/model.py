"""What the networks on ONNX Runtime share: their files, their arithmetic and their graph."""

import functools
import json
from abc import abstractmethod
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from latticework._runtime.digests import digest_file
from latticework.errors import needs_extra
from latticework.models import SAFETENSORS, Precision, Published
from latticework.models.network import NetworkModel
from latticework.models.onnx import runtime
from latticework.models.onnx.layers import Arithmetic, product
from latticework.models.onnx.store import stored_graph
from latticework.vocabulary import Vocabulary

if TYPE_CHECKING:
    from latticework.models.onnx.builder import Builder, Value

_TOKENS = "network.tokens"


class OnnxModel(NetworkModel):
    """A subclass states the features and the layers of one `published` network.

    The name is that network's id, or a folder. `load_model` describes the other arguments.
    """

    published: Published
    tokenizer_file = "tokenizer.json"
    sample_rate = 16000

    def __init__(self, name: str, device: str | None = None, precision: Precision = "auto") -> None:
        self.name, self._folder = name, Path(name) if Path(name).is_dir() else None
        gpu = runtime.gpu_for(device)
        device = device or ("cuda" if gpu is not None else _torchs_device())
        self.on_gpu = device != "cpu"
        self._network: Callable[[np.ndarray], np.ndarray]
        if self.on_gpu and gpu is None:
            with needs_extra("models"):
                from latticework.models.hf.ctc import torch_network
            self._network, self._inputs = torch_network(self._files(), device), self.torch_inputs
            self.vocabulary = Vocabulary(*self._read_tokens(self._files()))
            self.languages = None if self._folder else self.published.languages
            return
        digest = digest_file(self._folder / SAFETENSORS, 64) if self._folder else self.published.sha256
        self.languages = self.published.languages if digest == self.published.sha256 else None
        # 8 bits are for the weights on which they were measured to keep the error rate.
        is_reduced = precision == "auto" and not self.on_gpu and digest == self.published.sha256
        arithmetic = exact_8_bits() if is_reduced else "float32"
        settings = [digest_file(self._folder / each) for each in self._small_files] if self._folder else []
        graph = stored_graph(functools.partial(self._build, arithmetic), digest, settings, arithmetic)
        self._network, self._inputs = runtime.Network(graph, gpu), self.features
        self.vocabulary = Vocabulary(*json.loads((graph / _TOKENS).read_bytes()))

    @abstractmethod
    def features(self, clip: np.ndarray) -> np.ndarray:
        """The graph's input, float32 [T, F], for mono samples."""

    @abstractmethod
    def logits(self, x: "Value", config: dict[str, Any]) -> "Value":
        """Add the layers that `config`, of the file config.json, describes."""

    def torch_inputs(self, clip: np.ndarray) -> np.ndarray:
        """The input of the same network in transformers."""
        return self.features(clip)

    def run_graph(self, clip: np.ndarray) -> np.ndarray:
        """The network's own log-probabilities [T, V] for a clip of at least 0.1 s."""
        return self._network(self._inputs(clip.astype(np.float32, copy=False)))

    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        return self.run_graph(clip)

    @property
    def _small_files(self) -> tuple[str, str]:
        return "config.json", self.tokenizer_file

    def _files(self) -> Path:
        from latticework.models.hub import download

        return self._folder or download(self.published, [*self._small_files, SAFETENSORS])

    def _read_tokens(self, folder: Path) -> tuple[list[str], int]:
        """A token for each column, and the blank."""
        config, tokenizer = (json.loads((folder / each).read_bytes()) for each in self._small_files)
        if "added_tokens" in tokenizer:
            tokenizer = tokenizer["model"]["vocab"] | {
                each["content"]: each["id"] for each in tokenizer["added_tokens"]
            }
        tokens = {index: token for token, index in tokenizer.items()}
        columns = range(config["vocab_size"])
        return [tokens.get(index, "<unused>") for index in columns], config["pad_token_id"]

    def _build(self, arithmetic: Arithmetic, target: Path) -> None:
        from latticework.models.onnx.builder import write_graph

        def log_probs(graph: "Builder") -> list["Value"]:
            (target / _TOKENS).write_text(json.dumps(self._read_tokens(folder)))
            config = json.loads((folder / "config.json").read_bytes())
            return [graph.op("LogSoftmax", self.logits(graph.input, config))]

        folder = self._files()
        write_graph(target, self.name, folder, arithmetic, log_probs)


def _torchs_device() -> str:
    """torch takes seconds to import, so it is asked only on a machine that has NVIDIA's driver."""
    if runtime.has_nvidia_driver() and find_spec("torch") and find_spec("transformers"):
        from latticework.nn.hardware import choose_device

        return str(choose_device(None))
    return "cpu"


@functools.cache
def exact_8_bits() -> Arithmetic:
    """The finest arithmetic in which this runtime, on this CPU, gets the largest sums right."""
    patterns = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 1, 1, 0], [1, 0, 0, 1]], np.float32)
    weight, ones = np.tile(patterns, (4, 16)), np.ones((16, 64), np.float32)

    def write(arithmetic: Arithmetic, folder: Path) -> None:
        from latticework.models.onnx.builder import Builder

        with (folder / runtime.WEIGHTS).open("wb") as file:
            graph = Builder(file, arithmetic)
            (folder / runtime.GRAPH).write_bytes(graph.serialized(product(graph.input, weight)))

    for arithmetic in ("int8", "paired"):
        folder = stored_graph(functools.partial(write, arithmetic), "known product", arithmetic)
        [sums] = runtime.session(folder / runtime.GRAPH).run(None, {"input": ones})
        if np.allclose(sums, weight.sum(axis=1), rtol=0.01):
            return arithmetic
    return "float32"
