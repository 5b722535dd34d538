"""Finishing a hybrid from a checkpoint of release 0.1, which holds a plain TDNN and its optimiser."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from latticework.models.gmm_hmm.projection import DIMS
from latticework.nn.tdnn import STEP, Tdnn
from latticework.train.data import FIVE_HOURS, job_digest
from latticework.train.gmm_hmm.trainer import Trainer
from latticework.train.loop import Course, Minibatch, Training
from latticework.train.output import Output
from latticework.train.process_group import ProcessGroup

_DEPTH, _DROPOUT = 4, 0.15
_CHUNKS, _OUTPUTS = 64, 32  # the sequences in a batch, and the frames that are labelled in each
_LEARNING_RATE, _WARM_UP = 3e-3, 0.05
_TEMPO_RANGE = 0.15
_DISTORTION = 0.2  # the size of the random error that is put into each sequence's fMLLR transform
_UNLABELLED = -100


def finish_plain(
    trainer: Trainer, description: list, epochs: int | None, group: ProcessGroup, target: Output
) -> Tdnn | None:
    """None unless `target` has such a checkpoint, for the corpus of this `description`."""
    amount = sum(len(example.pdfs) for example in trainer.aligned) / FIVE_HOURS
    epochs = epochs or int(np.clip(24 * amount**-0.3, 8, 40))
    if not target.holds(job := job_digest(description, trainer.model.fingerprint, epochs)):
        return None
    width = 64 * int(np.clip(8 * amount**0.25 + 0.5, 2, 16))
    network = Tdnn(DIMS, trainer.model.gmm.num_pdfs, width, _DEPTH, _DROPOUT)
    Training(_FrameCourse(network, trainer, epochs, group), group, target, job).run()
    return network


class _FrameCourse(Course):
    """Cross-entropy on random stretches of the corpus, which lies end to end: features [T, DIMS], pdfs [T].

    Each utterance's edge frames are repeated, unlabelled, as they are when it is scored alone.
    """

    network: Tdnn
    weight_decay, largest_norm = 0.1, math.inf

    def __init__(self, network: Tdnn, trainer: Trainer, epochs: int, group: ProcessGroup) -> None:
        """Also sets what the network must know of the data: its spread, and each pdf's share."""
        self.network, self._group, reach = network, group, network.reach
        padded = (
            np.pad(trainer.features(each), ((reach, reach), (0, 0)), "edge") for each in trainer.aligned
        )
        features = torch.from_numpy(np.concatenate([each.astype(np.float16) for each in padded]))
        paths = [np.pad(each.pdfs, reach, constant_values=_UNLABELLED) for each in trainer.aligned]
        pdfs = torch.from_numpy(np.concatenate(paths)).long()
        self._features, self._pdfs = features, pdfs
        self.epoch_steps = [math.ceil(len(pdfs) / (STEP * _CHUNKS * _OUTPUTS))] * epochs

        deviation, mean = torch.std_mean(features[:: 1 + len(features) // 100_000].float(), dim=0)
        counts = pdfs[pdfs >= 0].bincount(minlength=len(network.log_prior)) + 10
        network.shift[:], network.scale[:] = mean, 1 / deviation.clamp_min(0.01)
        network.log_prior[:] = (counts / counts.sum()).log()

    def learning_rate(self, progress: float) -> float:
        return _LEARNING_RATE * min(progress / _WARM_UP, 1 - progress)

    def steps(self, epoch: int, first: int) -> Iterator[list[Minibatch]]:
        self._group.seed(epoch + 1)
        for _ in range(first, self.epoch_steps[epoch]):
            features, pdfs = self._stretches()
            yield [Minibatch((features, pdfs.to(features.device)), max(int((pdfs >= 0).sum()), 1))]

    def loss(self, network: torch.nn.Module, data: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        features, pdfs = data
        logits = network(features, STEP).flatten(0, 1).float()
        return torch.nn.functional.cross_entropy(logits, pdfs.flatten(), reduction="sum")

    def _stretches(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Their features, each at its own tempo and with its own distortion, and their labels."""
        network, reach, size = self.network, self.network.reach, len(self._pdfs)
        offsets = torch.arange(-reach, STEP * (_OUTPUTS - 1) + 1 + reach)
        tempo = 1 + _TEMPO_RANGE * (2 * torch.rand(_CHUNKS, 1) - 1)
        frames = (torch.randint(size, (_CHUNKS, 1)) + (offsets * tempo).round().long()) % size
        features = self._features[frames].to(network.shift.device).float()
        standard = (features - network.shift) * network.scale
        error = _DISTORTION / math.sqrt(DIMS) * torch.randn(_CHUNKS, DIMS + 1, DIMS).to(features.device)
        noise = standard @ error[:, 1:] + error[:, :1] * math.sqrt(DIMS)
        return features + noise / network.scale, self._pdfs[frames[:, reach:-reach:STEP]]
