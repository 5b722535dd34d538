"""CTC models from Hugging Face."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers.decoders import ByteLevel

from latticework._threads import parallel_map
from latticework.acoustic.model import AcousticModel
from latticework.acoustic.silence import sounding_frames
from latticework.acoustic.tuning import Hardware, tune
from latticework.errors import LatticeworkError
from latticework.vocabulary import Vocabulary

_SHORTEST_SECONDS = 0.1  # a shorter clip is padded, or some network's convolutions would not fit in it
_TOKEN_IN_SILENCE = -30.0  # finite, so that any text can still be aligned
_PROBE_SAMPLES = 30_720  # a multiple of every usual stride


class PretrainedModel(AcousticModel):
    """Any network that transformers loads for CTC. `load_model` describes the arguments."""

    def __init__(self, name: str, device: str | None, precision: str) -> None:
        self._device = _choose_device(device)
        self._network, self._features, tokenizer = _load_parts(name)
        config = self._network.config
        self.vocabulary = _read_vocabulary(name, config, tokenizer)
        self.sample_rate = self._features.sampling_rate

        self._network.eval().requires_grad_(False)
        tune(self._network, Hardware.of(self._device, exact=precision == "float32"))
        # The weights that are left still map the model's file, which keeps all of it in memory.
        self._network._apply(lambda tensor: tensor.to(self._device, copy=True))
        self.stride = self._measure_stride(name)

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        # Clips are never padded into batches: many networks, wav2vec2-base among them, then give other
        # results. On a CPU each core takes whole clips, which is faster than sharing each layer's work.
        threads = torch.get_num_threads()
        workers = min(threads, len(clips)) if self._device.type == "cpu" else 1
        longest_first = iter(sorted(range(len(clips)), key=lambda index: -len(clips[index])))
        scores: dict[int, np.ndarray] = {}

        def work(_: int) -> None:
            torch.get_num_threads()  # a new thread's first call would undo the setting below
            torch.set_num_threads(threads // workers)
            for index in longest_first:
                scores[index] = self._score_clip(clips[index])

        try:
            parallel_map(work, range(workers))
        finally:
            deque(longest_first, maxlen=0)  # after Ctrl-C, the other threads find nothing left to do
            torch.set_num_threads(threads)
        return [scores[index] for index in range(len(clips))]

    def _score_clip(self, clip: np.ndarray) -> np.ndarray:
        """The network hears the sounding frames alone, and the others are blank."""
        sounding = sounding_frames(clip, self.sample_rate, self.stride)
        if sounding.all():
            return self._run_network(clip)
        scores = np.full((len(sounding), len(self.vocabulary)), _TOKEN_IN_SILENCE, np.float32)
        scores[:, self.vocabulary.blank] = 0
        if sounding.any():
            heard = self._run_network(clip[sounding.repeat(self.stride)[: len(clip)]])[: sounding.sum()]
            scores[np.flatnonzero(sounding)[: len(heard)]] = heard
        return scores

    @torch.inference_mode()
    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        clip = np.pad(clip, (0, max(round(_SHORTEST_SECONDS * self.sample_rate) - len(clip), 0)))
        inputs = self._features(clip, sampling_rate=self.sample_rate, return_tensors="pt")
        logits = self._network(**inputs.to(self._device)).logits
        return logits[0].log_softmax(-1).cpu().numpy()

    def _measure_stride(self, name: str) -> int:
        """Configurations state it in many ways, or not at all. A longer clip's added frames tell it."""
        noise = (
            np.random.default_rng(0).normal(0, 0.1, self.sample_rate // 4 + _PROBE_SAMPLES).astype(np.float32)
        )
        longer, shorter = self._run_network(noise), self._run_network(noise[:-_PROBE_SAMPLES])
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
    delimiter = tokenizer.special_tokens_map.get("word_delimiter_token")
    decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
    for token, index in tokenizer.get_vocab().items():
        if isinstance(decoder, ByteLevel):  # such tokens spell bytes, each as a printable character
            token = decoder.decode([token]).replace(" ", "▁")
        if index < len(tokens):
            tokens[index] = "|" if token == delimiter else token
    blank = getattr(config, "blank_token_id", None)
    return Vocabulary(tokens, config.pad_token_id if blank is None else blank)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
