"""The DNN-HMM hybrid: an HMM system whose final scores come from a network (Bourlard and Morgan, 1994)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np
import torch

from latticework._runtime.store import load_arrays, save_arrays
from latticework.errors import FileError
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import DIMS, SpeakerTransform
from latticework.nn.hardware import choose_device, fast_arithmetic
from latticework.nn.tdnn import Tdnn

_KIND, _VERSION = "hybrid network", 1
_BLOCK = 2000  # frames scored at once
_MOST_LAYERS = 100


@dataclass(eq=False, repr=False)
class HybridModel(HmmModel):
    """The GMMs still align, and make the first pass from which a speaker's transform is estimated."""

    network: Tdnn = field(kw_only=True)
    exact: bool = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.on_gpu = not self.network.shift.is_cpu

    @classmethod
    def load(cls, system: HmmModel, path: Path, device: str | None, exact: bool) -> "HybridModel":
        arrays, meta = load_arrays(path, _KIND, _VERSION)
        try:
            with torch.device("meta"):  # so that damaged sizes allocate nothing
                network = Tdnn(DIMS, system.gmm.num_pdfs, meta["width"], min(meta["depth"], _MOST_LAYERS))
            network.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()}, assign=True)
        except (KeyError, TypeError, RuntimeError) as error:
            raise FileError(path, "the network is damaged, or belongs to another HMM system") from error
        parts = {each.name: getattr(system, each.name) for each in fields(system)}
        return cls(**parts, network=network.to(choose_device(device), torch.float32).eval(), exact=exact)

    @property
    def acoustic_scale(self) -> float:
        return 1 / 13

    @property
    def reach(self) -> int:
        return super().reach + self.network.reach

    def unadapted_speaker(self, recordings: Sequence[np.ndarray]) -> SpeakerTransform:
        """Though it learned from adapted features, the network scores plain ones better than the GMMs do."""
        return self.speaker(recordings)._replace(transform=np.eye(DIMS, DIMS + 1))

    def scores(
        self, cepstra: np.ndarray, speaker: SpeakerTransform, start: int = 0, end: int | None = None
    ) -> np.ndarray:
        """Log posteriors less log priors, float32 [T, C]. The first pass gets the unadapted GMM's scores."""
        if self.is_adapted and speaker.transform is None:
            return super().scores(cepstra, speaker, start, end)
        start, end, _ = slice(start, end).indices(len(cepstra))
        scores = np.empty((max(end - start, 0), self.gmm.num_pdfs), np.float32)
        device, reach = self.network.shift.device, self.network.reach
        with torch.inference_mode(), fast_arithmetic(device, self.exact):
            for first in range(start, end, _BLOCK):
                frames = np.arange(first - reach, min(first + _BLOCK, end) + reach).clip(0, len(cepstra) - 1)
                features = self.features(cepstra, speaker, frames[0], frames[-1] + 1)[frames - frames[0]]
                block = self.network.scores(torch.from_numpy(features).to(device))
                scores[first - start :][:_BLOCK] = block.cpu().numpy()
        return scores


def save_network(network: Tdnn, path: Path) -> None:
    arrays = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    save_arrays(path, _KIND, _VERSION, arrays, {"width": network.width, "depth": network.depth})
