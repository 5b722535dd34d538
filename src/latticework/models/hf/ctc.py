"""CTC models from Hugging Face."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers.decoders import ByteLevel

from latticework.errors import LatticeworkError
from latticework.models.hf.loading import load_network, load_parts
from latticework.models.network import NetworkModel
from latticework.nn.hardware import choose_device, device_memory
from latticework.vocabulary import Vocabulary

_CTC = "CTC", transformers.MODEL_FOR_CTC_MAPPING, transformers.AutoModelForCTC
_PROBE_SAMPLES = 30_720  # a multiple of every usual stride


class PretrainedModel(NetworkModel):
    """Any network that transformers loads for CTC, in float32. `load_model` describes the arguments."""

    def __init__(self, name: str, device: str | None, precision: str) -> None:
        self.name, self._device = name, choose_device(device)
        self.on_gpu = self._device.type != "cpu"
        self._network, self._features, tokenizer = load_parts(name, *_CTC, self._device)
        self.vocabulary = read_vocabulary(self._network.config, tokenizer)
        self.sample_rate = self._features.sampling_rate
        self.stride = measure_stride(name, lambda clip: len(self._run_network(clip)), self.sample_rate)

    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        inputs = self._features(clip, sampling_rate=self.sample_rate, return_tensors="pt")
        return _log_probs(self._network, dict(inputs))


def torch_network(folder: Path, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """From one clip's features to its log-probabilities [T, V], for a device that only torch can use."""
    network = load_network(str(folder), *_CTC, choose_device(device))
    return lambda features: _log_probs(network, {network.main_input_name: torch.from_numpy(features)[None]})


@torch.inference_mode()
def _log_probs(network: Any, inputs: dict[str, torch.Tensor]) -> np.ndarray:
    with device_memory(network.device):
        logits = network(**{name: each.to(network.device) for name, each in inputs.items()}).logits
        return logits[0].log_softmax(-1).cpu().numpy()


def measure_stride(name: str, count_frames: Callable[[np.ndarray], int], sample_rate: int) -> int:
    """Configurations state it in many ways, or not at all. A longer clip's added frames tell it."""
    noise = np.random.default_rng(0).normal(0, 0.1, sample_rate // 4 + _PROBE_SAMPLES).astype(np.float32)
    added = count_frames(noise) - count_frames(noise[:-_PROBE_SAMPLES])
    stride, remainder = divmod(_PROBE_SAMPLES, max(added, 1))
    if remainder or stride == _PROBE_SAMPLES:
        raise LatticeworkError(f"{name}: its frames are not evenly spaced, so words cannot be timed")
    return stride


def read_vocabulary(config: Any, tokenizer: Any) -> Vocabulary:
    """A token for each column. A tokenizer may have more entries than that, or fewer."""
    tokens = ["<unused>"] * config.vocab_size
    delimiter = tokenizer.special_tokens_map.get("word_delimiter_token")
    decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
    for token, index in tokenizer.get_vocab().items():
        if isinstance(decoder, ByteLevel):  # such tokens spell bytes, each as a printable character
            token = decoder.decode([token]).replace(" ", "▁")
        if index < len(tokens):
            tokens[index] = "|" if token == delimiter else token
    # transformers itself decodes with the tokenizer's pad token, which need not be the configuration's.
    stated = getattr(config, "blank_token_id", None), tokenizer.pad_token_id, config.pad_token_id
    return Vocabulary(tokens, next((each for each in stated if each is not None and each < len(tokens)), -1))
