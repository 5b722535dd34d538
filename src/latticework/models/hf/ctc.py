"""CTC models from Hugging Face."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers.decoders import ByteLevel

from latticework.errors import LatticeworkError
from latticework.models.hf.loading import load_parts, move_to
from latticework.models.hf.tuning import tune
from latticework.models.network import NetworkModel
from latticework.nn.hardware import Hardware, choose_device
from latticework.vocabulary import Vocabulary

_SHORTEST_SECONDS = 0.1  # a shorter clip is padded, or some network's convolutions would not fit in it
_PROBE_SAMPLES = 30_720  # a multiple of every usual stride


class PretrainedModel(NetworkModel):
    """Any network that transformers loads for CTC. `load_model` describes the arguments."""

    def __init__(self, name: str, device: str | None, precision: str) -> None:
        self._device = choose_device(device)
        self._network, self._features, tokenizer = load_parts(
            name, "CTC", transformers.MODEL_FOR_CTC_MAPPING, transformers.AutoModelForCTC
        )
        config = self._network.config
        self.vocabulary = read_vocabulary(config, tokenizer)
        self.sample_rate = self._features.sampling_rate

        tune(self._network, Hardware.of(self._device, exact=precision == "float32"))
        move_to(self._device, self._network)
        self.stride = measure_stride(name, lambda clip: len(self._run_network(clip)), self.sample_rate)

    @torch.inference_mode()
    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        clip = np.pad(clip, (0, max(round(_SHORTEST_SECONDS * self.sample_rate) - len(clip), 0)))
        inputs = self._features(clip, sampling_rate=self.sample_rate, return_tensors="pt")
        logits = self._network(**inputs.to(self._device)).logits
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
    blank = getattr(config, "blank_token_id", None)
    return Vocabulary(tokens, config.pad_token_id if blank is None else blank)
