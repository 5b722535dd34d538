"""The model that `train ctc` makes from scratch. Its folder needs one file, `conformer.safetensors`."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.models import Precision
from latticework.models.features import FRAME_RATE, filterbank
from latticework.models.gmm_hmm.folder import SAMPLE_RATES
from latticework.models.network import NetworkModel
from latticework.models.protocol import OwnDecoder
from latticework.nn.attention_decoder import BOUNDARY, AttentionDecoder
from latticework.nn.conformer import Conformer, Shape
from latticework.nn.hardware import choose_device, fast_arithmetic
from latticework.nn.layers import HEADS
from latticework.nn.tensor_file import load_tensors, save_tensors
from latticework.vocabulary import Vocabulary

WEIGHTS = "conformer.safetensors"

_KIND, _VERSION = "Conformer", 1
_MOST_LAYERS = 100
_RANGE = 16.0  # natural log of power, so 70 dB: what lies further below a clip's peak is silence
_SPREAD = 4.0
_UNKNOWN_CHARACTER = -10.0  # left out for free, it would favour the texts that hold one


class Encoding(NamedTuple):
    """CTC log-probabilities, float32 [T, V], and the decoder's memory [at most T, width].

    The memory leaves out the frames of digital silence, so it may be empty.
    """

    log_probs: np.ndarray
    memory: torch.Tensor


class ConformerModel(NetworkModel):
    """A Conformer, ready for use.

    Attributes:
        decoder: the attention decoder, or None if the network was trained without one.
        longest_seconds: of any utterance in training. The decoder is not to be trusted with more.
    """

    def __init__(self, folder: StrPath, device: str | None = None, precision: Precision = "auto") -> None:
        self._device, self._exact = choose_device(device), precision == "float32"
        self._network, self.vocabulary, self.sample_rate, self.longest_seconds = _load(Path(folder, WEIGHTS))
        self._network.to(self._device, torch.float32).eval().requires_grad_(False)
        self.stride = self._network.shape.subsampling * self.sample_rate // FRAME_RATE
        self.decoder = self._network.decoder

    @property
    def attention_decoder(self) -> OwnDecoder | None:
        return None if self.decoder is None else _Rescorer(self, self.decoder)

    def encode(self, clip: np.ndarray) -> Encoding:
        """What `score` gives for one clip of mono samples at `sample_rate`, and the memory with it."""
        memory = torch.empty(0, self._network.shape.width, device=self._device)

        def run(sounding: np.ndarray) -> np.ndarray:
            nonlocal memory
            log_probs, memory = self._encode(sounding)
            return log_probs

        log_probs = self._around_silence(run, clip)
        return Encoding(log_probs, memory)

    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        return self._encode(clip).log_probs

    @torch.inference_mode()
    def _encode(self, clip: np.ndarray) -> Encoding:
        clip = np.pad(clip, (0, max(self.stride - len(clip), 0)))
        bands = filterbank(clip, self.sample_rate, self._network.shape.bands)
        features = torch.from_numpy(normalized(bands)).to(self._device)
        with fast_arithmetic(self._device, self._exact):
            logits, memory, _ = self._network(features[None], torch.tensor([len(bands)], device=self._device))
        return Encoding(logits[0].float().log_softmax(1).cpu().numpy(), memory[0].float())


class _Rescorer:
    """The attention decoder, as the searches use it."""

    def __init__(self, model: ConformerModel, decoder: AttentionDecoder) -> None:
        self._model, self._decoder = model, decoder
        self.sample_rate, self.longest_seconds = model.sample_rate, model.longest_seconds
        self._numbers = {token: number for number, token in enumerate(model.vocabulary.tokens)}

    @torch.inference_mode()
    def score_texts(self, clip: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """The log-probability of each text given a clip of mono samples."""
        memory = self._model.encode(clip).memory
        if not len(memory):
            return np.zeros(len(texts))
        spelled = [self._model.vocabulary.match_case(text).replace(" ", "|") for text in texts]
        sequences = [[self._numbers[each] for each in text if each in self._numbers] for text in spelled]
        unknown = np.subtract([*map(len, spelled)], [*map(len, sequences)])
        return self._decoder.score(memory, sequences).cpu().numpy() + _UNKNOWN_CHARACTER * unknown

    def predictor(self, clip: np.ndarray) -> "_Predictor | None":
        """None if the clip is silent, which leaves nothing to attend to."""
        memory = self._model.encode(clip).memory
        return _Predictor(self._decoder, memory) if len(memory) else None


class _Predictor:
    @torch.inference_mode()
    def __init__(self, decoder: AttentionDecoder, memory: torch.Tensor) -> None:
        self._decoder = decoder
        self._scores, self._state = decoder.start(memory)

    def scores(self) -> np.ndarray:
        return self._scores.cpu().numpy()

    @torch.inference_mode()
    def extend(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        step = (torch.from_numpy(each).to(self._scores.device) for each in (parents, tokens))
        self._scores, self._state = self._decoder.step(self._state, *step)


def normalized(bands: np.ndarray, headroom: float = 0.0) -> np.ndarray:
    """A clip's log filterbanks [T, bands] as the network takes them, between -2 and 2.

    They are measured from the clip's peak. Unlike a mean, that is the same however long its pauses are.
    `headroom` is for training: it acts as though something so much louder were in the clip.
    """
    return (np.maximum(bands - bands.max() - headroom, -_RANGE) + _RANGE / 2) / _SPREAD


def save_conformer(
    network: Conformer, vocabulary: Vocabulary, sample_rate: int, folder: Path, longest_seconds: float = 20.0
) -> None:
    meta = {"shape": asdict(network.shape), "tokens": vocabulary.tokens, "sample_rate": sample_rate}
    save_tensors(folder / WEIGHTS, _KIND, _VERSION, network.state_dict(), meta | {"longest": longest_seconds})


def _load(path: Path) -> tuple[Conformer, Vocabulary, int, float]:
    weights, meta = load_tensors(path, _KIND, _VERSION)
    try:
        shape, vocabulary = Shape(**meta["shape"]), Vocabulary(meta["tokens"], BOUNDARY)
        if (
            meta["sample_rate"] in SAMPLE_RATES
            and min(astuple(shape)[:-1]) > 0
            and shape.tokens == len(vocabulary)
            and shape.width % HEADS == 0
            and shape.depth + shape.decoder_depth <= _MOST_LAYERS
        ):
            with torch.device("meta"):  # so that damaged sizes allocate nothing
                network = Conformer(shape)
            network.load_state_dict(weights, assign=True)
            return network, vocabulary, meta["sample_rate"], float(meta["longest"])
    except (KeyError, TypeError, ValueError, RuntimeError, LatticeworkError):
        pass
    raise FileError(path, "the model is damaged: its parts do not fit together")
