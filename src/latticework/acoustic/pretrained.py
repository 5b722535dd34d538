"""CTC models from Hugging Face."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from latticework.acoustic.model import AcousticModel
from latticework.acoustic.tuning import tune
from latticework.errors import LatticeworkError
from latticework.vocabulary import Vocabulary

_SHORTEST_SECONDS = 0.1  # a shorter clip is padded, or some network's convolutions would not fit in it
_PROBE_SAMPLES = 30_720  # a multiple of every usual stride
_BATCH_SECONDS = {"cpu": 40, "cuda": 240}
_MOST_PADDING = 0.1


class PretrainedModel(AcousticModel):
    """Any network that transformers loads for CTC. `load_model` describes the arguments."""

    def __init__(self, name: str, device: str | None, precision: str) -> None:
        self._device = _choose_device(device)
        self._network, self._features, tokenizer = _load_parts(name)
        config = self._network.config
        self.vocabulary = _read_vocabulary(name, config, tokenizer)
        self.sample_rate = self._features.sampling_rate
        # With no mask, or with statistics over time in the first layer, padding changes the result.
        self._can_pad = (
            self._features.return_attention_mask and getattr(config, "feat_extract_norm", "") != "group"
        )

        self._network.eval().requires_grad_(False)
        self._dtype = tune(self._network, self._device, exact=precision == "float32")
        self._network.to(self._device)
        self.stride = self._measure_stride(name)

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        shortest = round(_SHORTEST_SECONDS * self.sample_rate)
        clips = [np.pad(clip, (0, shortest - len(clip))) if len(clip) < shortest else clip for clip in clips]
        scores = {}
        for batch in self._batches([len(clip) for clip in clips]):
            scores.update(zip(batch, self._score_batch([clips[index] for index in batch]), strict=True))
        return [scores[index] for index in range(len(clips))]

    def _batches(self, lengths: list[int]) -> list[list[int]]:
        """Indices of clips of like length, the longest first."""
        budget = _BATCH_SECONDS.get(self._device.type, 0) * self.sample_rate
        batches: list[list[int]] = []
        for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            longest = lengths[batches[-1][0]] if batches else 0
            alike = longest - lengths[index] <= _MOST_PADDING * longest * self._can_pad
            if batches and alike and longest * (len(batches[-1]) + 1) <= budget:
                batches[-1].append(index)
            else:
                batches.append([index])
        return batches

    @torch.inference_mode()
    def _score_batch(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        inputs = self._features(clips, sampling_rate=self.sample_rate, padding=True, return_tensors="pt")
        logits = self._network(**inputs.to(device=self._device, dtype=self._dtype)).logits
        return list(logits.float().log_softmax(-1).cpu().numpy())

    def _measure_stride(self, name: str) -> int:
        """Configurations state it in many ways, or not at all. A longer clip's added frames tell it."""
        noise = (
            np.random.default_rng(0).normal(0, 0.1, self.sample_rate // 4 + _PROBE_SAMPLES).astype(np.float32)
        )
        longer, shorter = self.score([noise, noise[:-_PROBE_SAMPLES]])
        stride, remainder = divmod(_PROBE_SAMPLES, max(len(longer) - len(shorter), 1))
        if remainder or stride == _PROBE_SAMPLES:
            raise LatticeworkError(f"{name}: its frames are not evenly spaced, so words cannot be timed")
        return stride


def _choose_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise LatticeworkError(f"the device {name!r} cannot be used: {_first_line(error)}") from error


def _load_parts(name: str) -> tuple[Any, Any, Any]:
    """The network, its feature extractor and its tokenizer. No code from the model's files is run."""
    try:
        with _no_reports():
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if type(config) not in transformers.MODEL_FOR_CTC_MAPPING:
                raise LatticeworkError(f"{name}: it is a {config.model_type} model, not a CTC model")
            network, report = transformers.AutoModelForCTC.from_pretrained(
                name,
                dtype=torch.float32,
                trust_remote_code=False,
                weights_only=True,
                output_loading_info=True,
            )
            # That one weight serves training alone.
            if missing := sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key):
                raise LatticeworkError(
                    f"{name}: it lacks the weights {missing[0]}; is it fine-tuned for CTC?"
                )
            features = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
            return (
                network,
                features,
                transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False),
            )
    except LatticeworkError:
        raise
    except Exception as error:  # the loaders of five file formats share no narrower class
        hint = "" if Path(name).is_dir() else "there is no such folder, and as a Hugging Face id "
        raise LatticeworkError(f"{name}: {hint}it does not load: {_first_line(error)}") from error


@contextmanager
def _no_reports() -> Iterator[None]:
    """Silence transformers' table of unused weights and its bar, which say nothing that we do not check."""
    log = transformers.logging
    level, hook = (
        log.get_verbosity(),
        log.set_tqdm_hook(lambda make, args, kw: make(*args, **{**kw, "disable": True})),
    )
    log.set_verbosity_error()
    try:
        yield
    finally:
        log.set_verbosity(level)
        log.set_tqdm_hook(hook)


def _read_vocabulary(name: str, config: Any, tokenizer: Any) -> Vocabulary:
    """A token for each column. A tokenizer may have more entries than that, or fewer."""
    tokens = ["<unused>"] * config.vocab_size
    delimiter = getattr(tokenizer, "word_delimiter_token", None)
    for token, index in tokenizer.get_vocab().items():
        if index < len(tokens):
            tokens[index] = "|" if token == delimiter else token
    blank = getattr(config, "blank_token_id", None)
    return Vocabulary(tokens, config.pad_token_id if blank is None else blank)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
