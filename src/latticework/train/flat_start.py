"""Getting from no model to a first one: an alignment made without any, and examples that are easy."""

from collections.abc import Sequence

import numpy as np

from latticework.acoustic.features import FRAME_RATE
from latticework.acoustic.hmm_model import HmmModel
from latticework.hmm.phones import SILENCE, STATES
from latticework.hmm.pronouncer import UNKNOWN
from latticework.train.pauses import find_pauses
from latticework.train.trainer import Example, Trainer

SENTENCE_FRAMES = 20 * FRAME_RATE
"""In a longer clip the equal alignment is wrong by whole words, and training would confirm its mistakes."""

_ENOUGH_FRAMES = 30 * 60 * FRAME_RATE


def flat_start(trainer: Trainer) -> None:
    """Give the trainer its first model, with one Gaussian for each state."""
    trainer.aligned = easy_examples(trainer.examples)
    for example in trainer.aligned:
        example.take_path(_equal_alignment(example, trainer.model))
    trainer.start_afresh()
    trainer.reestimate()


def easy_examples(examples: Sequence[Example]) -> list[Example]:
    """The shortest examples, in which a poor model cannot stray far from the right path."""
    ordered = sorted(examples, key=lambda example: len(example.clip.cepstra))
    lengths = np.array([len(example.clip.cepstra) for example in ordered])
    easy = (lengths <= SENTENCE_FRAMES) & (lengths.cumsum() - lengths < _ENOUGH_FRAMES)
    return ordered[: easy.sum()] or ordered


def _equal_alignment(example: Example, model: HmmModel) -> np.ndarray:
    """int32 [T] monophone columns. Quiet stretches are silence, and the states share the rest equally."""
    words = [model.pronouncer.pronounce(word) or UNKNOWN for word in example.words]
    phones = [phone for ways in words for phone in ways[0].phones]
    spoken = model.tree.columns(SILENCE, phones, SILENCE).ravel()
    columns = np.full(len(example.clip.cepstra), -1, np.int32)
    for start, end in find_pauses(example.clip.cepstra):
        columns[start:end] = np.arange(end - start) * STATES // (end - start)
    speech = np.flatnonzero(columns < 0)
    columns[speech] = spoken[np.arange(len(speech)) * len(spoken) // max(len(speech), 1)]
    return columns
