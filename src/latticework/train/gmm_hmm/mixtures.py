"""Estimating GMMs: gathering moments, the update, and splitting Gaussians."""

from dataclasses import dataclass

import numpy as np

from latticework._kernels.jit import SAFE_FASTMATH, kernel
from latticework.models.gmm_hmm.aligner import Occupancy
from latticework.models.gmm_hmm.gmm import Gmm, Tables, new_shares, share_frame
from latticework.models.gmm_hmm.projection import DIMS
from latticework.phones.phone_set import FIRST_SPEECH_PDF, Transitions

MOMENTS = 2 * DIMS + 1
SUMS, SQUARES, COUNT = slice(0, DIMS), slice(DIMS, 2 * DIMS), 2 * DIMS
"""A row of moments: the sum of some frames, the sum of their squares, and their number."""

_LEAST_SHARE = 0.01
_LEAST_VARIANCE = 1e-3
_VARIANCE_FLOOR = 0.02  # of the pooled variance; digital silence has none of its own
_VARIANCE_PRIOR = 10  # frames of the pooled variance that each Gaussian gets besides its own
_LEAST_FRAMES = 5  # a Gaussian with fewer is dropped
_FRAMES_TO_SPLIT = 20  # for each Gaussian of a pdf
_ALLOTMENT_POWER = 0.25
_SILENCE_ALLOTMENT = 2.0  # its three states hold every kind of pause, in every room
_SPLIT_DISTANCE = 0.2  # in standard deviations


@dataclass
class Statistics:
    """What one pass learns. Those of the shards of a corpus add up to those of the whole.

    Attributes:
        moments: [G, MOMENTS], for each Gaussian.
        visits: [C], how often each pdf was entered.
        score: the log-likelihood of the frames.
    """

    moments: np.ndarray
    visits: np.ndarray
    score: float = 0.0

    @classmethod
    def empty(cls, gmm: Gmm) -> "Statistics":
        return cls(np.zeros((len(gmm.weights), MOMENTS)), np.zeros(gmm.num_pdfs))

    def gather(self, gmm: Gmm, occupancy: Occupancy, scored: np.ndarray, observed: np.ndarray) -> None:
        """Add the moments of `observed`, shared among Gaussians as `scored` is. Both are [T, DIMS]."""
        self.score += _gather(gmm.tables, occupancy, scored, observed, self.moments, self.visits)

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.moments + other.moments, self.visits + other.visits, self.score + other.score)

    def pdf_frames(self, gmm: Gmm) -> np.ndarray:
        return np.add.reduceat(self.moments[:, COUNT], gmm.first[:-1])

    def transitions(self, gmm: Gmm) -> Transitions:
        return Transitions.estimate(self.pdf_frames(gmm), self.visits)


@kernel(fastmath=SAFE_FASTMATH)
def _gather(
    tables: Tables,
    occupancy: Occupancy,
    scored: np.ndarray,
    observed: np.ndarray,
    moments: np.ndarray,
    visits: np.ndarray,
) -> float:
    shares, score = new_shares(tables), 0.0
    for entry, frame in enumerate(occupancy.frames):
        pdf, weight = occupancy.pdfs[entry], occupancy.weights[entry]
        score += weight * share_frame(tables, pdf, scored, frame, shares)
        visits[pdf] += weight * occupancy.arrived[entry]
        for k, gaussian in enumerate(range(tables.first[pdf], tables.first[pdf + 1])):
            if shares[k] > _LEAST_SHARE:
                share = np.float64(weight * shares[k])
                for i in range(DIMS):
                    value = np.float64(observed[frame, i])
                    moments[gaussian, i] += share * value
                    moments[gaussian, DIMS + i] += share * value * value
                moments[gaussian, COUNT] += share
    return score


def variance_floor(moments: np.ndarray) -> np.ndarray:
    """[DIMS], the least variance that a Gaussian of these moments [G, MOMENTS] may have."""
    return np.maximum(_VARIANCE_FLOOR * _scatter(moments).sum(0) / moments[:, COUNT].sum(), _LEAST_VARIANCE)


def _scatter(moments: np.ndarray) -> np.ndarray:
    return moments[:, SQUARES] - moments[:, SUMS] ** 2 / np.maximum(moments[:, COUNT, None], 1e-10)


def estimate(pdfs: np.ndarray, moments: np.ndarray) -> Gmm:
    """The GMM for the moments of Gaussians that belong to these sorted pdfs.

    A Gaussian with too few frames is dropped. A pdf with none gets the Gaussian of all frames together.
    """
    counts, starts = moments[:, COUNT], np.flatnonzero(np.diff(pdfs, prepend=-1))
    pooled, floor = _scatter(moments).sum(axis=0) / counts.sum(), variance_floor(moments)
    kept = counts >= _LEAST_FRAMES
    kept[np.lexsort((-counts, pdfs))[starts]] = True
    everything = moments.sum(axis=0)
    pdfs, moments = pdfs[kept], moments[kept]
    moments[moments[:, COUNT] < 1] = everything
    counts = moments[:, COUNT, None]
    variances = (_scatter(moments) + _VARIANCE_PRIOR * pooled) / (counts + _VARIANCE_PRIOR)
    weights = counts[:, 0] / np.bincount(pdfs, counts[:, 0])[pdfs]
    return _gmm(pdfs, weights, moments[:, SUMS] / counts, np.maximum(variances, floor))


def split(gmm: Gmm, pdf_frames: np.ndarray, total: int, random: np.random.Generator) -> Gmm:
    """Split each pdf's heaviest Gaussians, each once at most, towards `total` in all."""
    shares = pdf_frames**_ALLOTMENT_POWER
    shares[:FIRST_SPEECH_PDF] *= _SILENCE_ALLOTMENT
    allotted = np.minimum(np.round(total * shares / shares.sum()), pdf_frames // _FRAMES_TO_SPLIT)
    wanted = (allotted - np.diff(gmm.first))[gmm.pdfs]
    heaviest_first = np.lexsort((-gmm.weights, gmm.pdfs))
    copies = np.ones(len(gmm.weights), int)
    copies[heaviest_first] += np.arange(len(copies)) - gmm.first[gmm.pdfs] < wanted

    parents = np.repeat(np.arange(len(copies)), copies)
    means, seconds = gmm.means[parents], np.flatnonzero(np.diff(parents) == 0) + 1
    deviations = gmm.variances[parents[seconds]] ** 0.5
    offsets = _SPLIT_DISTANCE * random.standard_normal(deviations.shape) * deviations
    means[seconds] += offsets
    means[seconds - 1] -= offsets
    return _gmm(gmm.pdfs[parents], (gmm.weights / copies)[parents], means, gmm.variances[parents])


def _gmm(pdfs: np.ndarray, *parameters: np.ndarray) -> Gmm:
    first = np.searchsorted(pdfs, np.arange(pdfs[-1] + 2)).astype(np.int32)
    return Gmm(first, *(np.ascontiguousarray(each, np.float32) for each in parameters))
