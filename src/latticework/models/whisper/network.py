"""Any size of Whisper on ONNX Runtime, from the publisher's own files."""

import functools
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from latticework._runtime.digests import digest_file
from latticework.errors import FileError
from latticework.models import SAFETENSORS, WHISPER, WHISPER_TINY, Precision
from latticework.models.onnx import runtime
from latticework.models.onnx.model import exact_8_bits
from latticework.models.onnx.spectra import HOP, WINDOW, MelBank, slaney_corners
from latticework.models.onnx.store import stored_graph
from latticework.models.whisper import graphs

STRIDE = 2 * HOP
"""Samples in a frame of the encoder."""

_FRAMES = 1500  # Whisper knows only clips that are padded to 30 s
_MARGIN, _THINNED = 50, 3  # frames of padding that are all kept, and how many of the rest one stands for
_RANGE = 8  # bels below the clip's peak
_SETTINGS, _TOKENIZER = ("config.json", "generation_config.json"), "tokenizer.json"
_MULTILINGUAL_TOKENS = 51_865  # an English-only model has one fewer, and takes no language
_log = logging.getLogger("latticework")


class Network:
    """Threads may share it. `load_model` describes the arguments.

    Attributes:
        config: the publisher's settings.
        languages: the token of each language that it knows.
    """

    def __init__(self, name: str, device: str | None, precision: Precision) -> None:
        folder = _folder(name)
        try:
            texts = [(folder / file).read_bytes() for file in _SETTINGS if (folder / file).exists()]
            self.config: dict[str, Any] = {k: v for text in texts for k, v in json.loads(text).items()}
            self.tokenizer = Tokenizer.from_buffer((folder / _TOKENIZER).read_bytes())
            spoken = range(self.mark("en"), self.mark("translate"))
            self._is_multilingual = self.config["vocab_size"] >= _MULTILINGUAL_TOKENS
            self._bank = MelBank(
                slaney_corners(self.config["num_mel_bins"]), np.hanning(WINDOW + 1)[:-1], WINDOW
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise FileError(folder, f"it lacks Whisper's config.json or {_TOKENIZER} ({error})") from error
        tokens = spoken if self._is_multilingual else spoken[:1]
        self.languages = {str(self.tokenizer.id_to_token(token)).strip("<|>"): token for token in tokens}

        gpu = runtime.gpu_for(device)
        self.on_gpu = gpu is not None
        if device not in (None, "cpu") and not self.on_gpu:
            _log.warning("Whisper runs on the CPU. It can use CUDA with the package onnxruntime-gpu.")
        arithmetic = exact_8_bits() if precision == "auto" and not self.on_gpu else "float32"
        key = digest_file(folder / SAFETENSORS, 64), arithmetic, texts

        def build(part: Callable, target: Path) -> None:
            from latticework.models.onnx.builder import write_graph

            outputs = functools.partial(part, config=self.config)
            write_graph(target, f"the {part.__name__} of {name}", folder, arithmetic, outputs)

        self.encoder, self.decoder = (
            runtime.Network(stored_graph(functools.partial(build, part), part.__name__, *key), gpu)
            for part in (graphs.encoder, graphs.decoder)
        )

    def mark(self, name: str) -> int:
        """The special token of this name."""
        if (token := self.tokenizer.token_to_id(f"<|{name}|>")) is None:
            raise KeyError(name)
        return token

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def prompt(self, language: str) -> list[int]:
        task = [self.languages[language], self.mark("transcribe")] if self._is_multilingual else []
        return [self.mark("startoftranscript"), *task, self.mark("notimestamps")]

    def features(self, clip: np.ndarray) -> np.ndarray:
        """Log mel energies [3000, F] of at most 30 s of samples at 16 kHz."""
        frames = min(len(clip) // HOP + 3, 2 * _FRAMES)
        padded = np.pad(np.pad(clip.astype(np.float32), (0, 2 * WINDOW)), WINDOW // 2, "reflect")
        power = np.pad(
            self._bank.power(padded, frames) / self._bank.areas, ((0, 2 * _FRAMES - frames), (0, 0))
        )
        bands = np.log10(np.maximum(power, 1e-10))
        return np.maximum(bands, bands.max() - _RANGE) / 4 + 1


def _folder(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from latticework.models import hub

    needed, optional = [_SETTINGS[0], _TOKENIZER, SAFETENSORS], _SETTINGS[1:]
    for pinned in (WHISPER, WHISPER_TINY):
        if name == pinned.name:
            return hub.download(pinned, [*optional, *needed])
    return hub.snapshot(name, needed, optional)


class Listening:
    """The decoder at work on one clip.

    Most of a short clip's 30 s are padding, without which Whisper does not stop writing. Those frames are
    much alike, so a sample of them, with more weight in each softmax, stands for them all at half the cost.

    Attributes:
        frames: how many the clip itself has.
        languages: the probability of each that it is the one spoken.
        no_speech: the probability that nothing is.
    """

    def __init__(self, network: Network, clip: np.ndarray, thinned: int = _THINNED) -> None:
        self._network, self.frames = network, min(-(-len(clip) // STRIDE), _FRAMES)
        dense = min(self.frames + _MARGIN, _FRAMES)
        frames = np.r_[:dense, _FRAMES - 1 : dense - 1 : -thinned]
        counts = np.log(np.where(frames < dense, 1, thinned), dtype=np.float32)
        # The convolutions give the same for all frames of padding but the last, so they need only two.
        length = min(dense + 2, _FRAMES)
        bands = network.features(clip)[: 2 * length]
        sounds = np.minimum(frames, length - 2) + (frames == _FRAMES - 1)
        memory = network.encoder.run(input=bands, sounds=sounds, frames=frames, counts=counts)
        self._inputs = {"counts": counts} | {f"memory{index}": each for index, each in enumerate(memory)}
        self._past = [each[:, :0] for each in memory]

        [scores], _ = self.read([network.mark("startoftranscript")], np.ones((1, 1), bool), [0])
        chances = np.exp(scores[list(network.languages.values())], dtype=np.float64) + 1e-30
        self.languages = dict(zip(network.languages, (chances / chances.sum()).tolist(), strict=True))
        self.no_speech = float(np.exp(scores[network.mark("notimestamps") - 1]))

    def read(
        self,
        tokens: Sequence[int] | np.ndarray,
        visible: np.ndarray,
        asked: Sequence[int] | np.ndarray,
        kept: Any = (),
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read N tokens after those of the earlier ones that are `kept` [K]. The others are forgotten.

        `visible` [N, K + N] marks each token and its ancestors. Returns, for the tokens `asked` [R], the
        log-probabilities [R, V] of the next one and the attention [R, frames] with which it is chosen.
        """
        numbers = {"tokens": tokens, "places": visible.sum(axis=1) - 1, "kept": kept, "asked": asked}
        scores, attention, *self._past = self._network.decoder.run(
            **{name: np.asarray(each, np.int64) for name, each in numbers.items()},
            **{f"past{index}": each for index, each in enumerate(self._past)},
            **self._inputs,
            mask=np.where(visible, np.float32(0), np.float32(-np.inf)),
        )
        return scores, attention[:, :, : self.frames].mean(axis=0)
