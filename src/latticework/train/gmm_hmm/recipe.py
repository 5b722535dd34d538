"""The stages of GMM training, as a list of steps.

Every step begins by aligning afresh. So the model and the speakers' transforms are all that passes from
one step to the next, and training that resumes between two steps ends with the same model.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np

from latticework.models.features import FRAME_RATE
from latticework.train.data import FIVE_HOURS, count_frames, log
from latticework.train.gmm_hmm.flat_start import easy_examples, flat_start
from latticework.train.gmm_hmm.trainer import Trainer
from latticework.train.gmm_hmm.transcripts import (
    learn_pronunciations,
    note_doubtful_transcripts,
    reject_wrong_transcripts,
)

Stage = Literal["mono", "tri", "lda", "sat"]
STAGES: tuple[Stage, ...] = get_args(Stage)

_MINUTE = 60 * FRAME_RATE
_LEAST_MINUTES = {"mono": 0, "tri": 1, "lda": 2, "sat": 2}
_LESSONS = 20
_BOOTSTRAP_FRAMES = 150  # for each Gaussian; with fewer, a model learns its own mistakes by heart
_POOR_MISFIT = 3.0  # monophones that have learned their phones misfit by less than 2
_PASSES = 5  # of EM, between two alignments
_SETTLING_PASSES = 3  # at the end of a stage, in which nothing is split


class Step(NamedTuple):
    stage: Stage
    run: Callable[[Trainer], None]


class Size(NamedTuple):
    leaves: int
    gaussians: int

    @classmethod
    def for_frames(cls, frames: int) -> "Size":
        """2,500 and 20,000 for five hours. Both grow more slowly than the data."""
        amount = frames / FIVE_HOURS
        leaves, gaussians = round(2500 * amount**0.35), round(20_000 * amount**0.5)
        return cls(min(leaves, frames // 200), min(gaussians, frames // 60))


def plan(last: Stage, frames: int) -> list[Step]:
    """The steps up to the stage `last`, or as far as this many frames can support."""
    wanted = STAGES[: STAGES.index(last) + 1]
    stages = [stage for stage in wanted if frames >= _LEAST_MINUTES[stage] * _MINUTE]
    if len(stages) < len(wanted):
        lacking = wanted[len(stages)]
        log.warning(
            "Training ends with the stage %s: %s needs %d s of speech, and the corpus has %d s",
            *(stages[-1], lacking, _LEAST_MINUTES[lacking] * 60, frames // FRAME_RATE),
        )
    size = Size.for_frames(frames)
    steps = [Step("mono", run) for run in _monophone_steps(size)]
    return steps + [
        Step(stage, run) for stage in stages[1:] for run in _tied_steps(stage, size, stage == stages[-1])
    ]


def finish(trainer: Trainer, stage: Stage) -> None:
    """What only the final model needs."""
    trainer.reject(trainer.align(trainer.examples))
    note_doubtful_transcripts(trainer)
    learn_pronunciations(trainer)
    if stage == "sat":
        trainer.estimate_unadapted()


def _monophone_steps(size: Size) -> Iterator[Callable[[Trainer], None]]:
    most = min(size.gaussians // 2, 1000)
    yield flat_start
    for first in range(0, _LESSONS, 5):
        yield functools.partial(_bootstrap, lessons=range(first, first + 5), most=most)
    yield functools.partial(_screen, gaussians=most)


def _tied_steps(stage: Stage, size: Size, is_last: bool) -> Iterator[Callable[[Trainer], None]]:
    """An earlier stage only hands on its alignments and transforms, for which a small model will do."""
    most, rounds, growing_passes = (size.gaussians, 5, 18) if is_last else (size.gaussians // 3, 2, 5)
    growth = np.interp(np.arange(rounds * _PASSES) + 1, (0, growing_passes), (size.leaves, most))
    growth[-_SETTLING_PASSES:] = 0
    for index, targets in enumerate(growth.reshape(rounds, _PASSES)):
        yield functools.partial(_tied_round, stage=stage, leaves=0 if index else size.leaves, growth=targets)


def _bootstrap(trainer: Trainer, lessons: range, most: int) -> None:
    for lesson in lessons:
        trainer.align(easy_examples(trainer.examples))
        affordable = count_frames([example.clip for example in trainer.aligned]) // _BOOTSTRAP_FRAMES
        trainer.reestimate(min(most * lesson // _LESSONS, affordable))
        trainer.reestimate()


def _screen(trainer: Trainer, gaussians: int) -> None:
    """The first step on the whole corpus."""
    trainer.align(trainer.examples)
    for target in (gaussians, gaussians, 0, 0):
        trainer.reestimate(target)
    if reject_wrong_transcripts(trainer) > _POOR_MISFIT:
        log.warning(
            "Most recordings fit their transcripts poorly, and so the model may be poor. Check that each "
            "text belongs to its audio."
        )


def _tied_round(trainer: Trainer, stage: Stage, leaves: int, growth: np.ndarray) -> None:
    """Make a pass for each number of Gaussians in `growth`. Given `leaves`, grow a new tree first."""
    trainer.align(trainer.examples)
    if stage == "sat":
        trainer.adapt_speakers()
    if leaves:
        if stage == "lda":
            trainer.estimate_lda()
        trainer.tie_states(leaves)
    for index, gaussians in enumerate(growth.astype(int)):
        if stage == "lda" and index % 2:
            trainer.estimate_mllt()
        trainer.reestimate(gaussians)
