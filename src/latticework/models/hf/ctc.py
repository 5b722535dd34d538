"""CTC models from Hugging Face."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers.decoders import ByteLevel

from latticework.models.function import measure_stride
from latticework.models.hf.loading import load_adapter, load_network, load_parts
from latticework.models.network import NetworkModel
from latticework.nn.hardware import choose_device, device_memory
from latticework.text.tags import NAMES, code_of
from latticework.token_files import as_written, language_code
from latticework.vocabulary import Vocabulary

_CTC = "CTC", transformers.MODEL_FOR_CTC_MAPPING, transformers.AutoModelForCTC


class PretrainedModel(NetworkModel):
    """Any network that transformers loads for CTC, in float32. `load_model` describes the arguments."""

    def __init__(self, name: str, device: str | None, precision: str, language: str | None = None) -> None:
        self.name, self._device = name, choose_device(device)
        self.on_gpu = self._device.type != "cpu"
        self._network, self._features, tokenizer = load_parts(name, *_CTC, self._device)
        if usual := getattr(tokenizer, "target_lang", None):  # as in MMS (Pratap et al., 2023)
            if (code := language_code(name, language or usual, tokenizer.vocab)) != usual:
                load_adapter(name, self._network, code)
                tokenizer.set_target_lang(code)
            tag = language or ("en" if usual == "eng" else usual)
            self.languages = (tag,) if code_of(tag) in NAMES else None
        if (
            "WithLM" in (tokenizer.init_kwargs.get("processor_class") or "")
            or Path(name, "language_model").is_dir()
        ):
            logging.getLogger("latticework").warning(
                "%s comes with a language model, which is used only if --lm names it as an ARPA file.", name
            )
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


def read_vocabulary(config: Any, tokenizer: Any) -> Vocabulary:
    """A token for each column. A tokenizer may have more entries than that, or fewer."""
    # What a tokenizer added for one language would hide another's tokens.
    language = getattr(tokenizer, "target_lang", None)
    entries = tokenizer.vocab[language] if language else tokenizer.get_vocab()
    tokens = ["<unused>"] * config.vocab_size
    delimiter = tokenizer.special_tokens_map.get("word_delimiter_token")
    decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
    for token, index in entries.items():
        if isinstance(decoder, ByteLevel):  # such tokens spell bytes, each as a printable character
            token = decoder.decode([token]).replace(" ", "▁")
        if index < len(tokens):
            tokens[index] = token
    tokens = as_written(tokens, delimiter, type(tokenizer).__name__)
    # transformers itself decodes with the tokenizer's pad token, which need not be the configuration's.
    stated = getattr(config, "blank_token_id", None), entries.get(tokenizer.pad_token), config.pad_token_id
    return Vocabulary(tokens, next((each for each in stated if each is not None and each < len(tokens)), -1))
