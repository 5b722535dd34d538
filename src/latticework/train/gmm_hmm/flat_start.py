"""Getting from no model to a first one: an alignment made without any, and examples that are easy."""

from collections.abc import Sequence

import numpy as np

from latticework.models.features import FRAME_RATE
from latticework.models.gmm_hmm.model import HmmModel
from latticework.phones.phone_set import SILENCE, STATES
from latticework.phones.pronouncer import UNKNOWN
from latticework.train.gmm_hmm.segmentation import find_pauses, find_phones
from latticework.train.gmm_hmm.trainer import Example, Trainer

SENTENCE_FRAMES = 20 * FRAME_RATE
"""In a longer clip a first model strays by whole words, and training would confirm its mistakes."""

_ENOUGH_FRAMES = 30 * 60 * FRAME_RATE
_MANY_CLIPS, _FEW_WORDS_FRAMES = 150, 2 * FRAME_RATE


def flat_start(trainer: Trainer) -> None:
    """Give the trainer its first model, with one Gaussian for each state.

    The errors of the equal alignment are small in clips of a word or two, and average out over many clips.
    A few sentences need better, or their model learns the errors by heart.
    """
    easy = trainer.aligned = easy_examples(trainer.examples)
    if len(easy) >= _MANY_CLIPS or np.median([len(each.clip.cepstra) for each in easy]) <= _FEW_WORDS_FRAMES:
        paths = [_equal_alignment(example, trainer.model) for example in easy]
    else:
        found = find_phones([(each.clip.cepstra, each.words) for each in easy], trainer.model.pronouncer)
        paths = [*map(_equal_states, found)]
    for example, pdfs in zip(easy, paths, strict=True):
        example.take_path(pdfs)
    trainer.start_afresh()
    trainer.reestimate()


def easy_examples(examples: Sequence[Example]) -> list[Example]:
    """The shortest examples, in which a poor model cannot stray far from the right path."""
    ordered = sorted(examples, key=lambda example: len(example.clip.cepstra))
    lengths = np.array([len(example.clip.cepstra) for example in ordered])
    easy = (lengths <= SENTENCE_FRAMES) & (lengths.cumsum() - lengths < _ENOUGH_FRAMES)
    return ordered[: easy.sum()] or ordered


def _equal_states(families: np.ndarray) -> np.ndarray:
    """int32 [T] monophone pdfs. The states of a phone share its frames equally."""
    starts = np.flatnonzero(np.diff(families, prepend=-1))
    lengths = np.diff(starts, append=len(families))
    states = (np.arange(len(families)) - starts.repeat(lengths)) * STATES // lengths.repeat(lengths)
    return (families * STATES + states).astype(np.int32)


def _equal_alignment(example: Example, model: HmmModel) -> np.ndarray:
    """int32 [T] monophone pdfs. Quiet stretches are silence, and the states share the rest equally."""
    words = [model.pronouncer.pronounce(word) or UNKNOWN for word in example.words]
    phones = [phone for ways in words for phone in ways[0].phones]
    spoken = model.tree.pdfs(SILENCE, phones, SILENCE).ravel()
    pdfs = np.full(len(example.clip.cepstra), -1, np.int32)
    for start, end in find_pauses(example.clip.cepstra):
        pdfs[start:end] = np.arange(end - start) * STATES // (end - start)
    speech = np.flatnonzero(pdfs < 0)
    pdfs[speech] = spoken[np.arange(len(speech)) * len(spoken) // max(len(speech), 1)]
    return pdfs
