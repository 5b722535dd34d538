"""An HMM of letters or phones, trained on the very recordings that it is to align.

The network's word times stand in for a flat start, so a few rounds of Viterbi training suffice. Each state is
one Gaussian over a window of frames. All share a full covariance, which a few minutes of speech can estimate.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticework.models.phone_hmm.model import Layer, PhoneHmm, spliced
from latticework.models.phone_hmm.spectra import MeanSpectrum, normalized, snapped
from latticework.models.phone_hmm.trellis import STATES, AlignedWord, Way, pdfs_of, place, spans_of

_ROUNDS, _TAPS = 3, 3
_PRIOR_FRAMES = 5  # of the mean of all, in each state's
_RIDGE = 0.01
_LEAST_FIT = -2.0  # letters say less than phones, and Gaussians are too sure
_ACOUSTIC_SCALE = 0.12  # so low that an edge is about midway between this model's and the network's


class Example(NamedTuple):
    """Spectra, the ways to say each of W words, and their rough spans [W, 2] in frames."""

    spectra: np.ndarray
    words: Sequence[Sequence[Way]]
    rough: np.ndarray


def train_phone_hmm(examples: Sequence[Example], phones: Sequence[str]) -> PhoneHmm:
    colour = MeanSpectrum.pooled(MeanSpectrum.of(each.spectra) for each in examples).colour
    model = PhoneHmm(tuple(phones), [], colour, _ACOUSTIC_SCALE, _LEAST_FIT)
    features = [spliced(normalized(each.spectra, model.voice), _TAPS, 1) for each in examples]
    scatter = np.sum([each.T @ each for each in features], axis=0, dtype=float)
    paths = [_evenly(each) for each in examples]
    for done in range(1, _ROUNDS + 1):
        pdfs = [*map(_pdfs, examples, paths, map(len, features))]
        layer = _gaussians(features, pdfs, scatter, 1 + STATES * len(phones))
        model = replace(model, layers=[layer])
        if done < _ROUNDS:
            found = (
                place(_ACOUSTIC_SCALE * model.scores(each.spectra), each.words, each.rough)
                for each in examples
            )
            paths = [new or old for new, old in zip(found, paths, strict=True)]
    return model


def _evenly(example: Example) -> list[AlignedWord]:
    pairs = zip(example.words, example.rough, strict=True)
    return [AlignedWord(0, np.linspace(start, end, len(ways[0]) + 1)) for ways, (start, end) in pairs]


def _pdfs(example: Example, path: list[AlignedWord], count: int) -> np.ndarray:
    phones = np.concatenate([ways[each.way] for ways, each in zip(example.words, path, strict=True)])
    return pdfs_of(snapped(spans_of(path), example.spectra), phones, count)


def _gaussians(features: list[np.ndarray], pdfs: list[np.ndarray], scatter: np.ndarray, count: int) -> Layer:
    """With a shared covariance, log-likelihoods differ by a linear function of the features."""
    counts = np.bincount(np.concatenate(pdfs), minlength=count)[:, None]
    sums = sum(
        np.equal.outer(range(count), c).astype(np.float32) @ x for x, c in zip(features, pdfs, strict=True)
    )
    means = (sums + _PRIOR_FRAMES * np.sum(sums, axis=0) / counts.sum()) / (counts + _PRIOR_FRAMES)
    covariance = (scatter - (sums / counts.clip(1)).T @ sums) / counts.sum()
    weights = np.linalg.solve(covariance + _RIDGE * np.eye(len(scatter)), means.T)
    bias = -(means.T * weights).sum(axis=0) / 2
    return Layer(weights.reshape(_TAPS, -1, count).astype(np.float32), bias.astype(np.float32), 1)
