"""How a CTC network is trained: its steps, its schedule, and its test after each epoch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from latticework._runtime.files import blame
from latticework._runtime.threads import pool
from latticework.metrics import Errors, count_errors
from latticework.nn.hardware import fast_arithmetic
from latticework.train.ctc.augment import played
from latticework.train.ctc.batches import Batches, Part
from latticework.train.ctc.corpus import Example
from latticework.train.ctc.learner import Batch, Learner, Recipe
from latticework.train.loop import Course, Minibatch
from latticework.train.process_group import ProcessGroup
from latticework.trellis.targets import frames_needed

_WARM_UP = 0.1


@dataclass
class CtcCourse(Course):
    network: Learner
    batches: Batches
    held_out: Sequence[Example]
    recipe: Recipe
    group: ProcessGroup
    folder: Path

    def __post_init__(self) -> None:
        self.epoch_steps = [len(self.batches.epoch(epoch)) for epoch in range(self.recipe.epochs)]
        self.weight_decay, self.largest_norm = 0.05, 1.0
        self.remedy = f"a --learning-rate below {self.recipe.learning_rate:.2g} resumes from it"

    def learning_rate(self, progress: float) -> float:
        """A linear warm-up, and then half a cosine (arXiv:1608.03983)."""
        decay = max(progress - _WARM_UP, 0) / (1 - _WARM_UP)
        return self.recipe.learning_rate * min(progress / _WARM_UP, (1 + math.cos(math.pi * decay)) / 2)

    def steps(self, epoch: int, first: int) -> Iterator[list[Minibatch]]:
        """Other threads read and augment the audio of a step while the one before it learns."""
        shares = map(self.group.my_share, self.batches.epoch(epoch)[first:])
        submitted = ([pool().submit(self._prepare, part) for part in share] for share in shares)
        upcoming = next(submitted)
        while current := upcoming:
            upcoming = next(submitted, [])
            yield [future.result() for future in current]

    def loss(self, network: torch.nn.Module, data: Batch) -> torch.Tensor:
        return network(data)

    @torch.no_grad()
    def evaluate(self) -> Errors:
        """Greedy decoding, one clip at a time, as users will run the model."""
        learner, errors, failures = self.network.eval(), Errors(), 0
        for example in self.group.my_share(self.held_out):
            with fast_arithmetic(self.group.device):
                logits = learner.logits(self._with_room(example.samples(learner.sample_rate), 1))
            failures += not logits.isfinite().all()
            text = learner.vocabulary.text(logits.argmax(1).unique_consecutive().tolist())
            errors += count_errors(" ".join(example.words), text)
        failures, *counts = map(round, self.group.sum([failures, *astuple(errors)]))
        if failures == len(self.held_out):
            raise FloatingPointError
        return Errors(*counts)

    def curves(self, done: int) -> SummaryWriter:
        """TensorBoard hides whatever an earlier run drew after `done` steps."""
        with blame(self.folder / "curves"):
            return SummaryWriter(self.folder / "curves", purge_step=done + 1)

    def _prepare(self, part: Part) -> Minibatch:
        learner, rng = self.network, np.random.default_rng(part.seed)
        clips, labels = [], []
        for row in part.rows:
            labels.append(learner.labels([word for take in row for word in take.example.words]))
            clips.append(self._with_room(played(row, learner.sample_rate, rng), frames_needed(labels[-1])))
        batch = learner.batch(clips, labels, max(part.length, *map(len, clips)), rng)
        return Minibatch(batch, sum(len(row) + 1 for row in labels), part.seed)

    def _with_room(self, clip: np.ndarray, frames: int) -> np.ndarray:
        """Faster speech may have too few frames for its tokens. Some networks also lose one at each end."""
        return np.pad(clip, (0, max((frames + 2) * self.network.stride - len(clip), 0)))
