"""The training loop."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, astuple, dataclass, field
from typing import Any

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from latticework._runtime.threads import pool
from latticework.errors import LatticeworkError
from latticework.metrics import Errors, count_errors
from latticework.nn.hardware import fast_arithmetic
from latticework.train.ctc.augment import played
from latticework.train.ctc.batches import Batches, Part
from latticework.train.ctc.corpus import Example
from latticework.train.ctc.folder import Folder
from latticework.train.ctc.learner import Batch, Learner, Recipe
from latticework.train.ctc.process_group import Team
from latticework.train.data import log
from latticework.trellis.targets import frames_needed

_WARM_UP = 0.1
_WEIGHT_DECAY, _LARGEST_NORM = 0.05, 1.0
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


class Training:
    """One run, from its beginning or from its checkpoint. Only the team's leader has a `folder`."""

    def __init__(
        self, learner: Learner, batches: Batches, recipe: Recipe, team: Team, folder: Folder | None, job: str
    ) -> None:
        self.learner, self.batches, self.team = learner.to(team.device), batches, team
        self._recipe, self._folder, self._job = recipe, folder, job
        self._ends = np.cumsum([len(batches.epoch(epoch)) for epoch in range(recipe.epochs)])
        self._weights = [weight for weight in learner.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.AdamW(
            self._weights, recipe.learning_rate, (0.9, 0.98), weight_decay=_WEIGHT_DECAY, fused=True
        )
        self.history = History()
        if saved := team.from_leader(lambda: folder and folder.resume(job)):
            self._restore(*saved)
        else:
            self._save()
        self._saved_at = self._reported_at = time.monotonic()
        done = self._done
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda step: _rate_share((done + step + 0.5) / self._ends[-1])
        )
        self._curves = folder and folder.curves(done)
        # Pretrained networks drop whole layers at random, whose weights then go unused.
        self._shared = (
            DistributedDataParallel(learner, find_unused_parameters=True) if team.size > 1 else None
        )

    @property
    def _done(self) -> int:
        return len(self.history.losses)

    def run(self, held_out: Sequence[Example]) -> None:
        with self._curves or nullcontext():
            for epoch in range(len(self.history.error_rates), self._recipe.epochs):
                steps = self.batches.epoch(epoch)
                self.learner.train()
                for step, batches in self._prepared(steps[self._done - self._ends[epoch] :]):
                    self._step(step, batches)
                self._end_epoch(self._evaluate(held_out), len(steps))
        if self.history.skipped_steps == self._done:
            raise self._diverged()

    def _prepared(self, steps: Sequence[list[Part]]) -> Iterator[tuple[list[Part], list[Batch]]]:
        """Other threads read and augment the audio of a step while the one before it learns."""
        coming = ([pool().submit(self._prepare, part) for part in self.team.my_share(step)] for step in steps)
        upcoming = next(coming)
        for step in steps:
            current, upcoming = upcoming, next(coming, [])
            yield step, [future.result() for future in current]

    def _prepare(self, part: Part) -> Batch:
        learner, rng = self.learner, np.random.default_rng(part.seed)
        clips, labels = [], []
        for row in part.rows:
            labels.append(learner.labels([word for take in row for word in take.example.words]))
            clips.append(self._with_room(played(row, learner.sample_rate, rng), frames_needed(labels[-1])))
        return learner.batch(clips, labels, max(part.length, *map(len, clips)), rng)

    def _with_room(self, clip: np.ndarray, frames: int) -> np.ndarray:
        """Faster speech may have too few frames for its tokens. Some networks also lose one at each end."""
        return np.pad(clip, (0, max((frames + 2) * self.learner.stride - len(clip), 0)))

    def _step(self, step: Sequence[Part], batches: Sequence[Batch]) -> None:
        (tokens,) = self.team.sum([sum(len(labels) + 1 for batch in batches for labels in batch.labels)])
        self._optimizer.zero_grad()
        total = 0.0
        for part, batch in zip(self.team.my_share(step), batches, strict=True):
            torch.manual_seed(part.seed)
            with self._shared.no_sync() if self._shared and batch is not batches[-1] else nullcontext():
                with fast_arithmetic(self.team.device):
                    loss = (self._shared or self.learner)(batch) / tokens
                (loss * self.team.size).backward()  # the processes' gradients are averaged
            total += loss.item()
        (total,) = self.team.sum([total])
        norm = torch.nn.utils.clip_grad_norm_(self._weights, _LARGEST_NORM, foreach=True).item()
        if math.isfinite(total + norm):
            self._update(total, norm)
        else:
            self._skip()
        self._schedule.step()

    def _update(self, loss: float, norm: float) -> None:
        # Only now are the weights known to be good: they have just given a finite loss and gradient.
        if self._done in self._ends or time.monotonic() > self._saved_at + _CHECKPOINT_SECONDS:
            if self._curves:
                self._curves.flush()
            self._save()
            self._saved_at = time.monotonic()
        self._optimizer.step()
        self.history.losses.append(loss)
        rate = float(self._schedule.get_last_lr()[0])
        self._draw("train", loss=loss, gradient_norm=norm, learning_rate=rate)
        if time.monotonic() > self._reported_at + _REPORT_SECONDS:
            self._say(f"Step {self._done:,} of {self._ends[-1]:,}: loss {loss:.3f}")

    def _skip(self) -> None:
        self._optimizer.zero_grad()
        self._optimizer.step()  # changes nothing, and tells the schedule that the step is over
        self.history.losses.append(math.nan)
        self._draw("train", skipped_steps=self.history.skipped_steps)
        if self._done >= _MOST_FAILURES and np.isnan(self.history.losses[-_MOST_FAILURES:]).all():
            raise self._diverged()

    def _diverged(self) -> LatticeworkError:
        return LatticeworkError(
            f"training stopped at step {self._done:,}, since its loss or gradient is no longer finite; the "
            f"last good checkpoint is kept, and a --learning-rate below {self._recipe.learning_rate:.2g} "
            "resumes from it"
        )

    @torch.no_grad()
    def _evaluate(self, examples: Sequence[Example]) -> Errors:
        """Greedy decoding, one clip at a time, as users will run the model."""
        learner, errors, failures = self.learner.eval(), Errors(), 0
        for example in self.team.my_share(examples):
            clip = self._with_room(example.samples(learner.sample_rate), 1)
            batch = learner.batch([clip], [[]], len(clip), None)
            with fast_arithmetic(self.team.device):
                logits = learner.logits(batch)[0]
            failures += not logits.isfinite().all()
            text = learner.vocabulary.text(logits.argmax(1).unique_consecutive().tolist())
            errors += count_errors(" ".join(example.words), text)
        failures, *counts = map(round, self.team.sum([failures, *astuple(errors)]))
        if failures == len(examples):
            raise self._diverged()
        return Errors(*counts)

    def _end_epoch(self, errors: Errors, steps: int) -> None:
        self.history.error_rates.append(errors.wer)
        self._draw("held_out", wer=errors.wer, cer=errors.cer)
        losses = [loss for loss in self.history.losses[-steps:] if not math.isnan(loss)]
        self._say(
            f"Epoch {len(self.history.error_rates)} of {self._recipe.epochs}: "
            f"loss {np.mean(losses or math.nan):.3f}, held-out WER {errors.wer:.1%}, CER {errors.cer:.1%}"
            + f", {steps - len(losses)} steps skipped as not finite"
            * (len(losses) < steps)
        )

    def _say(self, message: str) -> None:
        self._reported_at = time.monotonic()
        if self.team.leads:
            log.info("%s", message)

    def _draw(self, group: str, **values: float) -> None:
        if self._curves:
            for name, value in values.items():
                self._curves.add_scalar(f"{group}/{name}", value, self._done)

    def _save(self) -> None:
        if self._folder is None:
            return
        tensors = self.learner.state_dict() | {
            f"{index}/{name}": moment
            for index, moments in self._optimizer.state_dict()["state"].items()
            for name, moment in moments.items()
        }
        history = {
            name: torch.tensor(values, dtype=torch.float64) for name, values in asdict(self.history).items()
        }
        self._folder.save(self._job, tensors | history, {})

    def _restore(self, tensors: dict[str, torch.Tensor], _: Any) -> None:
        self.history = History(tensors.pop("losses").tolist(), tensors.pop("error_rates").tolist())
        self.learner.load_state_dict({name: tensors.pop(name) for name in self.learner.state_dict()})
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, moment in tensors.items():
            index, name = key.split("/")
            moments.setdefault(int(index), {})[name] = moment
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self._say(f"Resuming after step {self._done:,} of {self._ends[-1]:,}")


def _rate_share(progress: float) -> float:
    """A linear warm-up, and then half a cosine."""
    decay = max(progress - _WARM_UP, 0) / (1 - _WARM_UP)
    return min(progress / _WARM_UP, (1 + math.cos(math.pi * decay)) / 2)
