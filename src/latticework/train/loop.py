"""The training loop of every network, and its checkpoint.

No random state is stored. A `Course` seeds each epoch or each batch from its number alone. So a resumed run,
and a run on two processes, take the steps of a plain one.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from latticework.errors import LatticeworkError
from latticework.metrics import Errors
from latticework.nn.hardware import fast_arithmetic
from latticework.train.data import log
from latticework.train.output import Output
from latticework.train.process_group import ProcessGroup

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_MOST_FAILURES = 20  # in a row
_CHECKPOINT_SECONDS, _REPORT_SECONDS = 300, 30


@dataclass
class History:
    """How training went.

    Attributes:
        losses: the loss per token of each step, or NaN if the step was skipped.
        error_rates: the held-out word error rate after each epoch, as a fraction.
    """

    losses: list[float] = field(default_factory=list)
    error_rates: list[float] = field(default_factory=list)

    @property
    def skipped_steps(self) -> int:
        """How often the loss or the gradient was not finite."""
        return sum(map(math.isnan, self.losses))


class Minibatch(NamedTuple):
    """What goes through the network at once. A step's loss is the mean over the `targets` of all its batches.

    The `seed` is for dropout. Without one the epoch's random numbers run on, and it resumes only as a whole.
    """

    data: Any
    targets: int
    seed: int | None = None


class Course(ABC):
    """What one network is to learn, and how.

    Attributes:
        epoch_steps: the number of steps in each epoch.
        largest_norm: to which the gradient is clipped.
        remedy: what the user can do with the checkpoint when training has diverged.
    """

    network: nn.Module
    epoch_steps: Sequence[int]
    weight_decay: float
    largest_norm: float
    remedy = "another --device may resume from it"

    @abstractmethod
    def learning_rate(self, progress: float) -> float:
        """At a share of all steps, from 0 to 1."""

    @abstractmethod
    def steps(self, epoch: int, first: int) -> Iterator[list[Minibatch]]:
        """This process's share of each of the epoch's steps, from the `first` on."""

    @abstractmethod
    def loss(self, network: nn.Module, data: Any) -> Tensor:
        """Summed over the targets. `network` is the course's own, or a wrapper that shares its gradients."""

    def optimizer(self, weights: list[nn.Parameter]) -> torch.optim.Optimizer:
        """With one group of weights, whose learning rate is set at each step. AdamW is arXiv:1711.05101."""
        return torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=self.weight_decay, fused=True)

    def evaluate(self) -> Errors | None:
        """The errors on held-out speech, if there is any. Raises FloatingPointError if no score is finite."""
        return None

    def curves(self, done: int) -> "SummaryWriter | None":
        """Where the leader draws what follows `done` steps."""
        return None


class Training:
    """One run, from its beginning or from the checkpoint of this `job`."""

    def __init__(self, course: Course, group: ProcessGroup, output: Output, job: str) -> None:
        self._course, self._group, self._output, self._job = course, group, output, job
        self._network = course.network.to(group.device)
        self._starts = np.cumsum([0, *course.epoch_steps]).tolist()  # of each epoch, and then the end
        self._weights = [weight for weight in self._network.parameters() if weight.requires_grad]
        self._optimizer = course.optimizer(self._weights)
        self._history = History()
        self._curves: SummaryWriter | None = None
        self._saved_at = self._reported_at = time.monotonic()
        if saved := group.from_leader(lambda: output.resume(job)):
            self._restore(*saved)
        else:
            self._save()
        self._curves = course.curves(self._done) if group.leads else None
        # Pretrained networks drop whole layers at random, whose weights then go unused.
        self._shared = (
            DistributedDataParallel(self._network, find_unused_parameters=True) if group.size > 1 else None
        )

    @property
    def _done(self) -> int:
        return len(self._history.losses)

    @property
    def _epochs_done(self) -> int:
        return int(np.searchsorted(self._starts, self._done, "right")) - 1

    def run(self) -> History:
        with self._curves or nullcontext():
            try:
                for epoch in range(self._epochs_done, len(self._course.epoch_steps)):
                    self._network.train()
                    for batches in self._course.steps(epoch, self._done - self._starts[epoch]):
                        self._step(batches)
                    self._end_epoch(epoch)
                if self._history.skipped_steps == self._done:
                    raise FloatingPointError
            except FloatingPointError:
                raise LatticeworkError(
                    f"training stopped at step {self._done:,}, since its loss or gradient is no longer "
                    f"finite; the last good checkpoint is kept, and {self._course.remedy}"
                ) from None
        return self._history

    def _step(self, batches: Sequence[Minibatch]) -> None:
        group, shared = self._group, self._shared
        (targets,) = group.sum([sum(batch.targets for batch in batches)])
        self._optimizer.zero_grad()
        total = 0.0
        for batch in batches:
            if batch.seed is not None:
                group.seed(batch.seed)
            with shared.no_sync() if shared and batch is not batches[-1] else nullcontext():
                with fast_arithmetic(group.device):
                    loss = self._course.loss(shared or self._network, batch.data) / targets
                (loss * group.size).backward()  # the processes' gradients are averaged
            total += loss.item()
        (total,) = group.sum([total])
        norm = nn.utils.clip_grad_norm_(self._weights, self._course.largest_norm, foreach=True).item()
        if math.isfinite(total + norm):
            # Only now are the weights known to be good: they have just given a finite loss and gradient.
            is_due = batches[0].seed is not None and time.monotonic() > self._saved_at + _CHECKPOINT_SECONDS
            if is_due or self._done in self._starts[1:]:
                self._save()
            self._update(total, norm)
        else:
            self._skip()

    def _update(self, loss: float, norm: float) -> None:
        rate = self._course.learning_rate((self._done + 0.5) / self._starts[-1])
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._history.losses.append(loss)
        self._draw("train", loss=loss, gradient_norm=norm, learning_rate=rate)
        if time.monotonic() > self._reported_at + _REPORT_SECONDS:
            self._say(f"Step {self._done:,} of {self._starts[-1]:,}: loss {loss:.3f}")

    def _skip(self) -> None:
        self._history.losses.append(math.nan)
        self._draw("train", skipped_steps=self._history.skipped_steps)
        if self._done >= _MOST_FAILURES and np.isnan(self._history.losses[-_MOST_FAILURES:]).all():
            raise FloatingPointError

    def _end_epoch(self, epoch: int) -> None:
        steps = self._course.epoch_steps[epoch]
        losses = [loss for loss in self._history.losses[-steps:] if not math.isnan(loss)]
        line = f"Epoch {epoch + 1} of {len(self._course.epoch_steps)}: loss {np.mean(losses or math.nan):.3f}"
        if (errors := self._course.evaluate()) is not None:
            self._history.error_rates.append(errors.wer)
            self._draw("held_out", wer=errors.wer, cer=errors.cer)
            line += f", held-out WER {errors.wer:.1%}, CER {errors.cer:.1%}"
        self._say(line + f", {steps - len(losses)} steps skipped as not finite" * (len(losses) < steps))

    def _say(self, message: str) -> None:
        self._reported_at = time.monotonic()
        if self._group.leads:
            log.info("%s", message)

    def _draw(self, topic: str, **values: float) -> None:
        if self._curves:
            for name, value in values.items():
                self._curves.add_scalar(f"{topic}/{name}", value, self._done)

    def _save(self) -> None:
        """The weights by their names, the optimiser's moments as "index/name", and the history."""
        if self._curves:
            self._curves.flush()
        if self._group.leads:
            tensors = self._network.state_dict() | {
                f"{index}/{name}": moment
                for index, moments in self._optimizer.state_dict()["state"].items()
                for name, moment in moments.items()
            }
            arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
            arrays |= {name: np.array(values, float) for name, values in asdict(self._history).items()}
            self._output.save(self._job, arrays, {"done": self._epochs_done})
        self._saved_at = time.monotonic()

    def _restore(self, arrays: dict[str, np.ndarray], meta: dict[str, Any]) -> None:
        if "losses" in arrays:
            self._history = History(arrays.pop("losses").tolist(), arrays.pop("error_rates").tolist())
        else:  # the first release stored only the number of a hybrid's epochs
            self._history = History([0.0] * self._starts[meta["done"]])
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        self._network.load_state_dict({name: tensors.pop(name) for name in self._network.state_dict()})
        moments: dict[int, dict[str, Tensor]] = {}
        for key, moment in tensors.items():
            index, name = key.split("/")
            moments.setdefault(int(index), {})[name] = moment
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self._say(f"Resuming after step {self._done:,} of {self._starts[-1]:,}")
