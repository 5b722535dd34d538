"""A corpus as a hybrid learns from it: adapted features and aligned phones, end to end, at three speeds."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from latticework.io.audio import Recording, as_source, read_audio
from latticework.models.features import mfcc, mfcc_of_blocks
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import DIMS
from latticework.nn.tdnnf import SUBSAMPLING
from latticework.phones.phone_set import LOW_RATE_STATES, SILENCE, PhoneSet
from latticework.phones.tree import CENTRE, ContextTree
from latticework.train.data import with_progress
from latticework.train.gmm_hmm.mixtures import MOMENTS, Statistics
from latticework.train.gmm_hmm.trainer import Example, Trainer, path_occupancy
from latticework.train.gmm_hmm.tying import grow_tree

_STRETCHES = 1.0, 0.9, 1.1  # speed perturbation (Ko et al., Interspeech 2015)
_EDGE = 6  # frames at each end of an utterance. They repeat its last, as in decoding, and count as silence
_FITS = 2
_BLOCK = 100_000  # frames


class Speech(NamedTuple):
    """T frames in N phones.

    Attributes:
        features: float16 [T, DIMS].
        phones, starts: [N]; each phone and its first frame.
        transforms: [speakers, DIMS, DIMS + 1]; their fMLLR transforms. Each speed makes a new speaker.
        natural: how many of the frames, from the first on, are at the speed of the recordings.
    """

    features: np.ndarray
    phones: np.ndarray
    starts: np.ndarray
    transforms: np.ndarray
    natural: int

    def places(self, frames: np.ndarray) -> np.ndarray:
        """The index of each frame's phone. The first and the last go on beyond the ends."""
        return np.searchsorted(self.starts[1:], frames, "right")


def at_all_speeds(recording: Recording, sample_rate: int) -> list[np.ndarray]:
    """Cepstra for each of the stretches. Samples at one rate, heard at another, change in tempo and pitch."""
    samples = read_audio(recording, sample_rate)
    source, rates = as_source(samples, sample_rate), (round(sample_rate * each) for each in _STRETCHES[1:])
    return [mfcc(samples, sample_rate), *(mfcc_of_blocks(source.blocks(rate), sample_rate) for rate in rates)]


def gather_speech(trainer: Trainer, cepstra: Mapping[str, list[np.ndarray]]) -> Speech:
    """From the aligned examples, and each recording's cepstra `at_all_speeds`."""
    spoken = defaultdict(list)
    for example in trainer.aligned:
        spoken[example.clip.speaker].append(example)

    def hear(task: tuple[int, str]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        speed, name = task
        return _of_speaker(trainer.model, [(each, _at_speed(each, cepstra, speed)) for each in spoken[name]])

    tasks = [(speed, name) for speed in range(len(_STRETCHES)) for name in spoken]
    features, phones, units, transforms = zip(*with_progress("Adapting", hear, tasks), strict=True)
    of_frames = np.concatenate(phones)
    begins = np.diff(np.concatenate(units), prepend=-2) != 0
    natural = sum(map(len, features[: len(spoken)]))
    return Speech(
        np.concatenate(features), of_frames[begins], begins.nonzero()[0], np.array(transforms), natural
    )


def _at_speed(example: Example, cepstra: Mapping[str, list[np.ndarray]], speed: int) -> np.ndarray:
    name, frames = example.clip.origin or (example.clip.name, slice(0, len(example.pdfs)))
    return cepstra[name][speed][
        round(frames.start * _STRETCHES[speed]) : round(frames.stop * _STRETCHES[speed])
    ]


def _of_speaker(
    system: HmmModel, said: list[tuple[Example, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's features, phone and unit, which is -1 in silence; and the transform.

    The alignments are stretched to fit the cepstra.
    """
    speaker, features, phones, units = system.speaker([cepstra for _, cepstra in said]), [], [], []
    frames = [(2 * np.arange(len(own)) + 1) * len(each.pdfs) // (2 * len(own)) for each, own in said]
    aligned = [(own, each.pdfs[at]) for (each, own), at in zip(said, frames, strict=True)]
    for _ in range(_FITS):
        speaker = system.adapt(speaker, aligned)
    for (example, cepstra), at in zip(said, frames, strict=True):
        features.append(
            np.pad(system.features(cepstra, speaker), ((_EDGE, _EDGE), (0, 0)), "edge").astype("f2")
        )
        phones.append(
            np.pad(example.graph.contexts[example.units[at], CENTRE], _EDGE, constant_values=SILENCE)
        )
        units.append(np.where(phones[-1] == SILENCE, -1, np.pad(example.units[at], _EDGE)))
    transform = np.eye(DIMS, DIMS + 1) if speaker.transform is None else speaker.transform
    return np.concatenate(features), np.concatenate(phones), np.concatenate(units), transform


def biphone_tree(speech: Speech, phones: PhoneSet, leaves: int) -> ContextTree:
    """A tree for the low frame rate. Asking only about the phone before keeps the denominator small."""
    pairs = np.roll(speech.phones, 1) * len(phones) + speech.phones
    seen, biphones = np.unique(pairs, return_inverse=True)
    statistics = Statistics.empty(untied := Gmm.flat(len(seen) * LOW_RATE_STATES))
    for first in range(0, speech.natural, _BLOCK):
        frames = np.arange(first, min(first + _BLOCK, speech.natural))
        places, features = speech.places(frames), speech.features[frames].astype(np.float32)
        pdfs = biphones[places] * LOW_RATE_STATES + (frames - speech.starts[places] >= SUBSAMPLING)
        statistics.gather(untied, path_occupancy(pdfs.astype(np.int32)), features, features)
    contexts = np.column_stack([*np.divmod(seen, len(phones)), np.full(len(seen), SILENCE)]).astype(np.int32)
    return grow_tree(phones, contexts, statistics.moments.reshape(-1, LOW_RATE_STATES, MOMENTS), leaves)
