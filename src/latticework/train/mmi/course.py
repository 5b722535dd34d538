"""Lattice-free MMI on excerpts of a corpus, with a cross-entropy branch (Povey et al., Interspeech 2016)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from latticework.fst import Fst
from latticework.graph.mmi import biphone_trigram, chain_graph, timed_numerator
from latticework.models.gmm_hmm.projection import DIMS
from latticework.nn.graphs import mmi_loss
from latticework.nn.muon import Muon
from latticework.nn.tdnnf import SUBSAMPLING, FactorisedTdnn
from latticework.phones.phone_set import SILENCE
from latticework.phones.tree import ContextTree
from latticework.train.loop import Course, Minibatch
from latticework.train.mmi.speech import Speech

_EXCERPTS, _OUTPUTS = 32, 60  # in a batch, and the frames of scores in each
_LEARNING_RATE, _WARM_UP = 7e-3, 0.03
_TOLERANCE = 5  # frames by which a phone may stray from where the GMMs put it
_LEAK, _BRANCH_WEIGHT = 0.1, 0.1
_DISTORTION = 0.25  # the size of the random error that is put into each excerpt's fMLLR transform
_UNADAPTED = 0.2  # the share of excerpts that sound as they do in a first pass, or live
_POSTERIOR_SCALE = 0.35  # what search should multiply a cross-entropy network's scores by
_USUAL_EPOCHS, _SHARPENING = 15, 0.14  # the best acoustic scale is 0.65 after 15 epochs, and 0.85 after 2


class _Batch(NamedTuple):
    """Features [frames, B, DIMS], the aligned pdfs [_OUTPUTS, B], and a numerator for each excerpt."""

    features: Tensor
    pdfs: Tensor
    numerators: list[Fst]


class HybridCourse(Course):
    """Without `is_mmi`, the network's own output learns by cross-entropy, and there is no branch."""

    weight_decay, largest_norm = 0.1, 5.0

    def __init__(
        self, tdnn: FactorisedTdnn, speech: Speech, tree: ContextTree, epochs: int, is_mmi: bool
    ) -> None:
        self._tdnn, self._speech, self._is_mmi = tdnn, speech, is_mmi
        self._branch = nn.Linear(tdnn.output.in_features, tree.num_pdfs) if is_mmi else tdnn.output
        self.network = nn.ModuleList([tdnn, self._branch] if is_mmi else [tdnn])
        self.epoch_steps = [math.ceil(speech.natural / (SUBSAMPLING * _EXCERPTS * _OUTPUTS))] * epochs

        trigram, (lefts, centres), self._scores = biphone_trigram(speech.phones, len(tree.roots))
        self._denominator = chain_graph(trigram, tree.pdfs(lefts, centres, SILENCE), _LEAK, is_excerpt=True)
        self._pdfs = tree.pdfs(np.roll(speech.phones, 1), speech.phones, SILENCE)
        self._inverses = np.linalg.pinv(speech.transforms[:, :, :-1])

        sample = speech.features[:: 1 + len(speech.features) // 100_000].astype(np.float32)
        self._mean, self._deviation = sample.mean(axis=0), sample.std(axis=0).clip(0.01)
        tdnn.shift[:], tdnn.scale[:] = torch.from_numpy(self._mean), torch.from_numpy(1 / self._deviation)

    def learning_rate(self, progress: float) -> float:
        return _LEARNING_RATE * min(progress / _WARM_UP, 1 - progress)

    def optimizer(self, weights: list[nn.Parameter]) -> torch.optim.Optimizer:
        hidden = (weight for weight in self._tdnn.parameters() if weight is not self._tdnn.output.weight)
        muon = Muon(weights, (weight for weight in hidden if weight.dim() == 2), self.weight_decay)
        muon.register_step_post_hook(lambda *_: self._tdnn.constrain())
        return muon

    def steps(self, epoch: int, first: int) -> Iterator[list[Minibatch]]:
        for step in range(first, self.epoch_steps[epoch]):
            rng = np.random.default_rng([epoch, step])
            yield [Minibatch(self._batch(rng), _EXCERPTS * _OUTPUTS, int(rng.integers(1 << 62)))]

    def loss(self, network: nn.Module, data: _Batch) -> Tensor:
        hidden = self._tdnn(data.features)
        logits = self._branch(hidden).flatten(0, 1).float()
        by_frames = nn.functional.cross_entropy(logits, data.pdfs.flatten(), reduction="sum")
        if not self._is_mmi:
            return by_frames
        scores = self._tdnn.output(hidden).transpose(0, 1)
        return (
            mmi_loss(scores, data.numerators, self._denominator, reduction="sum") + _BRANCH_WEIGHT * by_frames
        )

    @torch.no_grad()
    def finish(self) -> None:
        """Make the scores fit for search as they are. Posteriors are divided by their priors.

        A network grows too sure of itself with each pass over the same speech, so fewer give it more weight.
        """
        output, scale = self._tdnn.output, max(_USUAL_EPOCHS / len(self.epoch_steps), 1) ** _SHARPENING
        if not self._is_mmi:
            frames = np.arange(0, self._speech.natural, SUBSAMPLING)
            counts = np.bincount(self._aligned(frames), minlength=output.out_features) + 10
            output.bias.sub_(torch.from_numpy(np.log(counts / counts.sum())).to(output.bias))
            scale *= _POSTERIOR_SCALE
        output.bias.mul_(scale)
        output.weight.mul_(scale)

    def _aligned(self, frames: np.ndarray) -> np.ndarray:
        """The pdf of each output, given its middle frame."""
        places = self._speech.places(frames)
        return self._pdfs[places, (frames - self._speech.starts[places] >= SUBSAMPLING).astype(int)]

    def _batch(self, rng: np.random.Generator) -> _Batch:
        speech, (before, after), size = self._speech, self._tdnn.margins, SUBSAMPLING * _OUTPUTS
        starts = rng.integers(max(len(speech.features) - size, 1), size=(_EXCERPTS, 1))
        features = speech.features.take(starts + np.arange(-before, size + after), axis=0, mode="clip")
        middles, numerators = starts + np.arange(SUBSAMPLING // 2, size, SUBSAMPLING), []
        for frames in middles if self._is_mmi else ():
            earliest, latest = speech.places(frames - _TOLERANCE), speech.places(frames + _TOLERANCE)
            own = slice(earliest[0], latest[-1] + 1)
            numerators.append(
                timed_numerator(self._pdfs[own], self._scores[own], earliest - own.start, latest - own.start)
            )
        device = self._tdnn.shift.device
        matrices, offsets = (
            torch.from_numpy(each).to(device, torch.float32) for each in self._distortions(rng)
        )
        distorted = torch.baddbmm(offsets, torch.from_numpy(features).to(device, torch.float32), matrices)
        return _Batch(
            distorted.transpose(0, 1),
            torch.tensor(self._aligned(middles.T), device=device).long(),
            numerators,
        )

    def _distortions(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """An affine map for each excerpt: a random one near the identity, or the undoing of some fMLLR."""
        errors = rng.normal(0, _DISTORTION / math.sqrt(DIMS), (_EXCERPTS, DIMS + 1, DIMS)) * self._deviation
        matrices = errors[:, 1:] / self._deviation[:, None]
        offsets = errors[:, 0] * math.sqrt(DIMS) - self._mean @ matrices
        matrices += np.eye(DIMS)
        for excerpt in np.flatnonzero(rng.random(_EXCERPTS) < _UNADAPTED):
            speaker = rng.integers(len(self._inverses))
            matrices[excerpt] = self._inverses[speaker].T
            offsets[excerpt] = -self._inverses[speaker] @ self._speech.transforms[speaker, :, -1]
        return matrices, offsets[:, None]
