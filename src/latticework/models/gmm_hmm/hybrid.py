"""The DNN-HMM hybrid: an HMM system whose final scores come from a network (Bourlard and Morgan, 1994)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from latticework._runtime.digests import digest_values
from latticework._runtime.store import load_arrays, save_arrays
from latticework.errors import FileError
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import DIMS, SpeakerTransform
from latticework.nn.hardware import choose_device, fast_arithmetic
from latticework.nn.tdnn import Tdnn
from latticework.nn.tdnnf import SUBSAMPLING, FactorisedTdnn, Shape
from latticework.phones.phone_set import LOW_RATE_STATES
from latticework.phones.tree import ContextTree

_KIND, _VERSION = "hybrid network", 2
_MIGRATIONS = {1: lambda arrays, meta: (arrays, meta | {"subsampling": 1})}
_BLOCK = 2100  # frames scored at once, a multiple of the subsampling
_MOST_LAYERS = 100


@dataclass(eq=False, repr=False)
class HybridModel(HmmModel):
    """The network scores the GMMs' pdfs, as in release 0.1. The GMMs align, and make the first pass."""

    network: Tdnn | FactorisedTdnn = field(kw_only=True)
    exact: bool = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.on_gpu = not self.network.shift.is_cpu

    @property
    def acoustic_scale(self) -> float:
        return 1 / 13

    @property
    def reach(self) -> int:
        return super().reach + self.network.margins[1]

    def unadapted_speaker(self, recordings: Sequence[np.ndarray]) -> SpeakerTransform:
        """Though it learned from adapted features, the network scores plain ones better than the GMMs do."""
        return self.speaker(recordings)._replace(transform=np.eye(DIMS, DIMS + 1))

    def scores(
        self, cepstra: np.ndarray, speaker: SpeakerTransform, start: int = 0, end: int | None = None
    ) -> np.ndarray:
        """Log posteriors less log priors, float32 [T, C]. The first pass gets the unadapted GMM's scores."""
        if self.is_adapted and speaker.transform is None:
            return super().scores(cepstra, speaker, start, end)
        return self._network_scores(cepstra, speaker, start, end)

    def _network_scores(
        self, cepstra: np.ndarray, speaker: SpeakerTransform, start: int, end: int | None
    ) -> np.ndarray:
        start, end, _ = slice(start, end).indices(len(cepstra))
        end += (start - end) % self.subsampling
        scores = np.empty((max(end - start, 0) // self.subsampling, self.scored_tree.num_pdfs), np.float32)
        device, (before, after) = self.network.shift.device, self.network.margins
        with torch.inference_mode(), fast_arithmetic(device, self.exact):
            for first in range(start, end, _BLOCK):
                frames = np.arange(first - before, min(first + _BLOCK, end) + after).clip(0, len(cepstra) - 1)
                features = self.features(cepstra, speaker, frames[0], frames[-1] + 1)[frames - frames[0]]
                block = self.network.scores(torch.from_numpy(features).to(device))
                scores[(first - start) // self.subsampling :][: len(block)] = block.cpu().numpy()
        return scores


@dataclass(eq=False, repr=False)
class LowRateHybrid(HybridModel):
    """The network scores the pdfs of a tree of its own, at every third frame, in both passes.

    The GMMs align the words of the first pass, from which a speaker's transform is estimated.
    """

    own_tree: ContextTree = field(kw_only=True)
    subsampling = SUBSAMPLING

    @property
    def scored_tree(self) -> ContextTree:
        return self.own_tree

    @property
    def acoustic_scale(self) -> float:
        return 0.65

    first_pass_scale = acoustic_scale

    def scores(
        self, cepstra: np.ndarray, speaker: SpeakerTransform, start: int = 0, end: int | None = None
    ) -> np.ndarray:
        """float32 [⌈T / 3⌉, C] for the T frames `start:end`."""
        return self._network_scores(cepstra, speaker, start, end)


def load_hybrid(system: HmmModel, path: Path, device: str | None, exact: bool) -> HybridModel:
    arrays, meta = load_arrays(path, _KIND, _VERSION, _MIGRATIONS)
    parts: dict[str, Any] = {each.name: getattr(system, each.name) for each in fields(system)}
    damaged = FileError(path, "the network is damaged, or belongs to another HMM system")
    network: Tdnn | FactorisedTdnn
    try:
        depth = min(meta["depth"], _MOST_LAYERS)
        with torch.device("meta"):  # so that damaged sizes allocate nothing
            if meta["subsampling"] == 1:
                network = Tdnn(DIMS, system.gmm.num_pdfs, meta["width"], depth)
            else:
                tree = ContextTree(*(arrays.pop(f"tree.{name}") for name in ContextTree._fields))
                if meta["system"] != _digest(system) or not tree.is_sound(
                    len(system.phones), LOW_RATE_STATES
                ):
                    raise damaged
                network = FactorisedTdnn(Shape(DIMS, tree.num_pdfs, meta["width"], meta["bottleneck"], depth))
                # Its graphs follow its own tree.
                parts |= {"own_tree": tree, "fingerprint": _with_arrays(system.fingerprint, tree)}
        network.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()}, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged from error
    kind = HybridModel if isinstance(network, Tdnn) else LowRateHybrid
    return kind(**parts, network=network.to(choose_device(device), torch.float32).eval(), exact=exact)


def save_network(network: FactorisedTdnn, tree: ContextTree, system: HmmModel, path: Path) -> None:
    arrays = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    arrays |= {f"tree.{name}": array for name, array in tree._asdict().items()}
    meta = network.shape._asdict() | {"subsampling": SUBSAMPLING, "system": _digest(system)}
    save_arrays(path, _KIND, _VERSION, arrays, meta)


def save_frame_network(network: Tdnn, path: Path) -> None:
    arrays = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    save_arrays(path, _KIND, 1, arrays, {"width": network.width, "depth": network.depth})


def _digest(system: HmmModel) -> str:
    """Of what the network's features and phones depend on. The lexicon may be edited."""
    return _with_arrays(" ".join(system.phones.bases), system.front_end)


def _with_arrays(text: str, arrays: Sequence[np.ndarray]) -> str:
    return digest_values(text, *(array.tolist() for array in arrays))
