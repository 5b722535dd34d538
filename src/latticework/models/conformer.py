"""The model that `train ctc` makes from scratch. Its folder needs one file, `conformer.safetensors`."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path

import numpy as np
import torch

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.io.audio.vad import sounding_frames
from latticework.models import Precision
from latticework.models.features import FRAME_RATE, SAMPLE_RATES, filterbank
from latticework.models.network import NetworkModel
from latticework.models.protocol import OwnDecoder
from latticework.nn.attention_decoder import BOUNDARY, AttentionDecoder, Beam
from latticework.nn.conformer import Conformer, Encoded, Shape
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


class ConformerModel(NetworkModel):
    """`longest_seconds` is that of any utterance in training. The decoder is not to be trusted with more."""

    def __init__(self, folder: StrPath, device: str | None = None, precision: Precision = "auto") -> None:
        self._device, self._exact = choose_device(device), precision == "float32"
        self._network, self.vocabulary, self.sample_rate, self.longest_seconds = _load(Path(folder, WEIGHTS))
        self._network.to(self._device, torch.float32).eval().requires_grad_(False)
        self.stride = self._network.shape.subsampling * self.sample_rate // FRAME_RATE
        self.name, self.on_gpu = str(folder), self._device.type != "cpu"

    @property
    def attention_decoder(self) -> OwnDecoder | None:
        return None if self._network.decoder is None else _Rescorer(self, self._network.decoder)

    def memory(self, clip: np.ndarray) -> torch.Tensor:
        """What the decoder attends to, [T, width]. It leaves out the frames of silence, and may be empty."""
        sounding = sounding_frames(clip, self.sample_rate, self.stride)
        if not sounding.any():
            return torch.empty(0)
        return self._encode(clip[sounding.repeat(self.stride)[: len(clip)]]).memory[0].float()

    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        return self._encode(clip).logits[0].float().log_softmax(1).cpu().numpy()

    @torch.inference_mode()
    def _encode(self, clip: np.ndarray) -> Encoded:
        clip = np.pad(clip, (0, max(self.stride - len(clip), 0)))
        bands = filterbank(clip, self.sample_rate, self._network.shape.bands)
        features = torch.from_numpy(normalized(bands)).to(self._device)
        with fast_arithmetic(self._device, self._exact):
            return self._network(features[None], torch.tensor([len(bands)], device=self._device))


class _Rescorer:
    """The attention decoder, as the searches use it."""

    def __init__(self, model: ConformerModel, decoder: AttentionDecoder) -> None:
        self._model, self._decoder = model, decoder
        self.sample_rate, self.longest_seconds = model.sample_rate, model.longest_seconds
        self._numbers = {token: number for number, token in enumerate(model.vocabulary.tokens)}

    @torch.inference_mode()
    def score_texts(self, clip: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """The log-probability of each text given a clip of mono samples."""
        memory = self._model.memory(clip)
        if not len(memory):
            return np.zeros(len(texts))
        spelled = [self._model.vocabulary.match_case(text).replace(" ", "|") for text in texts]
        sequences = [[self._numbers[each] for each in text if each in self._numbers] for text in spelled]
        unknown = np.subtract([*map(len, spelled)], [*map(len, sequences)])
        return self._decoder.score(memory, sequences).cpu().numpy() + _UNKNOWN_CHARACTER * unknown

    def predictor(self, clip: np.ndarray) -> Beam | None:
        """None if the clip is silent, which leaves nothing to attend to."""
        memory = self._model.memory(clip)
        return Beam(self._decoder, memory) if len(memory) else None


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
