"""Getting from no model to a first one: an alignment made without any, and examples that are easy."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from latticework.acoustic.aligner import GRAPH_WEIGHT
from latticework.acoustic.features import FRAME_RATE, audible
from latticework.acoustic.hmm_model import HmmModel
from latticework.hmm.phones import SILENCE, STATES
from latticework.hmm.pronouncer import UNKNOWN
from latticework.hmm.utterance import UtteranceGraph, utterance_graph
from latticework.train.data import count_frames, in_shards
from latticework.train.trainer import Example, Trainer

_QUIET_LEVEL = 0.3  # of the way from the quietest frames to the loudest
_LEAST_PAUSE = 12  # frames; the closure of a stop is shorter
_ENOUGH_FRAMES = 30 * 60 * FRAME_RATE
_LONG_FRAMES = 20 * FRAME_RATE
_LEAST_OPENING = 15 * FRAME_RATE  # of speech, in the first lesson
_LEAST_OF_OPENINGS, _MOST_OF_OPENINGS = 60 * FRAME_RATE, 180 * FRAME_RATE  # all of them together
_OPENING_GROWTH = 1.1
_TEMPERATURES = np.geomspace(15, 4, 24)
_ANNEALING_BEAMS = (25.0, 100.0, 1000.0)
_PACE_RANGE = 0.3  # how much faster or slower than the whole recording its opening may be


def flat_start(trainer: Trainer) -> None:
    """Give the trainer its first model, with one Gaussian for each state."""
    trainer.aligned = easy_examples(trainer.examples, trainer.model, 0)
    for example in trainer.aligned:
        example.take_path(_equal_alignment(example, trainer.model))
    trainer.start_afresh()
    if _needs_openings(trainer.examples):
        _anneal(trainer)
    trainer.reestimate()


def _anneal(trainer: Trainer) -> None:
    """Baum-Welch with one wide variance for all states, which narrows from pass to pass.

    Over more than a sentence, the equal alignment is wrong by whole words. The best path would confirm its
    mistakes. Blurred posteriors do not, and the little that they get right grows.
    """
    transitions = trainer.model.transitions
    for temperature in _TEMPERATURES:
        gmm = trainer.model.gmm
        variances = np.tile(np.median(gmm.variances, axis=0) * np.float32(temperature), (len(gmm.weights), 1))
        blurred = replace(trainer.model, unadapted=replace(gmm, variances=variances), transitions=transitions)
        in_shards(functools.partial(_share_frames, trainer, blurred), trainer.aligned)
        trainer.reestimate()


def _share_frames(trainer: Trainer, model: HmmModel, example: Example) -> None:
    aligner = model.aligner(example.clip.cepstra, trainer.speakers[example.clip.speaker], example.graph)
    example.occupancy = aligner.occupancy(_ANNEALING_BEAMS) or example.occupancy


def _equal_alignment(example: Example, model: HmmModel) -> np.ndarray:
    """int32 [T] monophone columns. Quiet stretches are silence, and the states share the rest equally."""
    words = [model.pronouncer.pronounce(word) or UNKNOWN for word in example.words]
    phones = [phone for ways in words for phone in ways[0].phones]
    spoken = model.tree.columns(SILENCE, phones, SILENCE).ravel()
    columns = np.full(len(example.clip.cepstra), -1, np.int32)
    for start, end in _pauses(example.clip.cepstra):
        columns[start:end] = np.arange(end - start) * STATES // (end - start)
    speech = np.flatnonzero(columns < 0)
    columns[speech] = spoken[np.arange(len(speech)) * len(spoken) // max(len(speech), 1)]
    return columns


def _pauses(cepstra: np.ndarray) -> np.ndarray:
    """[N, 2], the first frame of each quiet stretch and the frame after it."""
    level = cepstra[:, 0]
    low, high = np.percentile(level[audible(cepstra)], (3, 97))
    quiet = level < low + _QUIET_LEVEL * (high - low)
    runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    at_an_end = (runs[:, 0] == 0) | (runs[:, 1] == len(level))
    return runs[runs[:, 1] - runs[:, 0] >= np.where(at_an_end, STATES, _LEAST_PAUSE)]


def easy_examples(examples: Sequence[Example], model: HmmModel, lesson: int) -> list[Example]:
    """The shortest examples, in which a poor model cannot stray far from the right path.

    Where those are too few, the openings of long recordings are added, and grow with each lesson.
    """
    ordered = sorted(examples, key=lambda example: len(example.clip.cepstra))
    short = [example for example in ordered if _is_short(example)]
    if not _needs_openings(examples):
        return _first(short, _ENOUGH_FRAMES)
    long, growth = ordered[len(short) :], _OPENING_GROWTH**lesson
    length = max(_LEAST_OPENING, _LEAST_OF_OPENINGS / len(long)) * growth
    openings = (_opening(example, model, length) for example in long)
    return short + _first(openings, min(_MOST_OF_OPENINGS * growth, _ENOUGH_FRAMES))


def _is_short(example: Example) -> bool:
    return len(example.clip.cepstra) <= _LONG_FRAMES


def _needs_openings(examples: Sequence[Example]) -> bool:
    short = [example.clip for example in examples if _is_short(example)]
    return len(short) < len(examples) and count_frames(short) < _MOST_OF_OPENINGS


def _first(examples: Iterable[Example], frames: float) -> list[Example]:
    chosen = []
    for example in examples:
        chosen.append(example)
        if (frames := frames - len(example.clip.cepstra)) <= 0:
            break
    return chosen


def _opening(example: Example, model: HmmModel, wanted: float) -> Example:
    """The first frames of speech, with a graph that may end wherever the text can have got to by then."""
    is_speech = np.ones(len(example.clip.cepstra), bool)
    for start, end in _pauses(example.clip.cepstra):
        is_speech[start:end] = False
    spoken = np.cumsum(is_speech)
    if wanted * (1 + _PACE_RANGE) >= spoken[-1]:
        return Example(example.clip, example.words, _lightened(example.graph))
    clip = example.clip._replace(cepstra=example.clip.cepstra[: np.searchsorted(spoken, wanted)])
    letters = np.cumsum([len(word) for word in example.words])
    paces = np.array([1 - _PACE_RANGE, 1, 1 + _PACE_RANGE])
    least, likely, most = np.searchsorted(letters, paces * letters[-1] * wanted / spoken[-1]) + 1
    graph = utterance_graph([*map(model.pronouncer.pronounce, example.words[:most])])
    may_end = np.maximum.accumulate(graph.words) >= least - 1
    graph = graph._replace(exit=np.where(may_end, 0, graph.exit))
    return Example(clip, example.words[:likely], _lightened(graph))


def _lightened(graph: UtteranceGraph) -> UtteranceGraph:
    """Beside a weak model's scores, the usual price of each word would favour paths that fall behind."""
    return graph._replace(entry=graph.entry / GRAPH_WEIGHT)
