"""A mixture of diagonal Gaussians for each pdf, and the two ways in which it is scored.

Search wants some pdfs over many frames, so `score_tile` runs along the frames. Training wants the
Gaussians of one pdf at one frame, so `share_frame` runs along the features.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import SAFE_FASTMATH, inline, kernel
from latticework._kernels.lanes import WIDTH, Lanes, load, power_of_two, spread, store, where
from latticework._kernels.simd import log
from latticework.models.gmm_hmm.projection import DIMS
from latticework.trellis.ctc import wide

TILE = 2 * WIDTH
"""The frames that `score_tile` scores at once."""


class Tables(NamedTuple):
    """A `Gmm` for kernels. Gaussian g scores `constants[g] - |x * scales[g] - centres[g]|²`."""

    first: np.ndarray
    constants: np.ndarray
    scales: np.ndarray
    centres: np.ndarray
    largest: int  # the most Gaussians in a pdf


@dataclass(frozen=True)
class Gmm:
    """Pdf c has the Gaussians `first[c] <= g < first[c + 1]`, and at least one.

    Attributes:
        first: int32 [C + 1].
        weights: float32 [G]; those of a pdf sum to 1.
        means, variances: float32 [G, DIMS].
        acoustic_scale: what search multiplies the scores by. Frames are far from independent.
    """

    first: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    acoustic_scale = 1 / 16

    @classmethod
    def flat(cls, num_pdfs: int) -> "Gmm":
        """One standard Gaussian for each pdf."""
        ones = np.ones((num_pdfs, DIMS), np.float32)
        return cls(np.arange(num_pdfs + 1, dtype=np.int32), ones[:, 0].copy(), np.zeros_like(ones), ones)

    @property
    def num_pdfs(self) -> int:
        return len(self.first) - 1

    @functools.cached_property
    def pdfs(self) -> np.ndarray:
        """[G], the pdf of each Gaussian."""
        return np.repeat(np.arange(self.num_pdfs), np.diff(self.first))

    @functools.cached_property
    def tables(self) -> Tables:
        scales = (2 * self.variances) ** np.float32(-0.5)
        constants = np.log(self.weights) - np.log(2 * np.pi * self.variances).sum(axis=1) / 2
        return Tables(self.first, constants, scales, self.means * scales, int(np.diff(self.first).max()))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Log-likelihoods, float32 [T, C], of float32 features [T, DIMS]."""
        scores = np.empty((len(features), self.num_pdfs), np.float32)
        _score_all(self.tables, features, scores)
        return scores

    def follow(self, features: np.ndarray, pdfs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's log-likelihood in its own pdf, and its likeliest Gaussian. `pdfs` is int32."""
        scores, gaussians = np.empty(len(pdfs), np.float32), np.empty(len(pdfs), np.int32)
        _follow(self.tables, features, pdfs, scores, gaussians)
        return scores, gaussians

    def is_sound(self, num_pdfs: int) -> bool:
        """Whether the arrays fit together, and give finite scores."""
        count, numbers = self.weights.size, (self.weights, self.means, self.variances)
        return bool(
            (self.first.dtype, self.first.shape) == (np.int32, (num_pdfs + 1,))
            and (self.first[0], self.first[-1]) == (0, count)
            and (self.first[:-1] < self.first[1:]).all()
            and [array.shape for array in numbers] == [(count,), (count, DIMS), (count, DIMS)]
            and all(array.dtype == np.float32 and np.isfinite(array).all() for array in numbers)
            and min(self.weights.min(), self.variances.min()) > 0
        )


class Tile(NamedTuple):
    """Room for `score_tile`: features [DIMS, TILE], and each Gaussian's scores [largest + 2, TILE]."""

    features: np.ndarray
    gaussians: np.ndarray


@inline
def new_tile(tables: Tables) -> Tile:
    return Tile(np.zeros((DIMS, TILE), np.float32), np.empty((tables.largest + 2, TILE), np.float32))


@inline
def fill_tile(tile: Tile, features: np.ndarray, start: int) -> None:
    for lane in range(min(TILE, len(features) - start)):
        for i in range(DIMS):
            tile.features[i, lane] = features[start + lane, i]


@inline(forceinline=False, _nrt=False)
def score_tile(tables: Tables, pdf: int, tile: Tile, scores: np.ndarray) -> None:
    """Write the pdf's log-likelihoods of the tile's frames to `scores[:TILE]`."""
    first, count = tables.first[pdf], tables.first[pdf + 1] - tables.first[pdf]
    top, total = tile.gaussians[count], tile.gaussians[count + 1]
    early_top = late_top = spread(np.float32(-np.inf))
    for k in range(count):
        early, late = _score_gaussian(tables, first + k, tile.features)
        store(tile.gaussians, (k, 0), early)
        store(tile.gaussians, (k, WIDTH), late)
        early_top, late_top = (
            where(early > early_top, early, early_top),
            where(late > late_top, late, late_top),
        )
    store(top, 0, early_top)
    store(top, WIDTH, late_top)
    for lane in range(TILE):
        total[lane] = 0
    for k in range(count):
        for half in (0, WIDTH):
            shares = _exp(load(tile.gaussians, (k, half)) - load(top, half))
            store(total, half, load(total, half) + shares)
    for lane in range(TILE):
        scores[lane] = top[lane] + log(total[lane])


@inline
def _exp(x: Lanes) -> Lanes:
    """eˣ for x ≤ 0. It stops at e⁻⁵⁰, well above the subnormal numbers, which are slow."""
    mantissa, exponent = wide.exp(where(x > -50, x, -50), 4)
    return mantissa * power_of_two(exponent)


@inline
def _score_gaussian(tables: Tables, gaussian: int, features: np.ndarray) -> tuple[Lanes, Lanes]:
    """Even and odd features are summed apart, so that no sum waits for the step before."""
    constant, zero = spread(tables.constants[gaussian]), spread(np.float32(0))
    even, odd = (constant, constant), (zero, zero)
    for i in range(0, DIMS, 2):
        even = _less_distance(even, tables, gaussian, features, i)
        odd = _less_distance(odd, tables, gaussian, features, i + 1)
    return even[0] + odd[0], even[1] + odd[1]


@inline
def _less_distance(sums: tuple, tables: Tables, gaussian: int, features: np.ndarray, i: int) -> tuple:
    scale, centre = tables.scales[gaussian, i], tables.centres[gaussian, i]
    early, late = load(features, (i, 0)) * scale - centre, load(features, (i, WIDTH)) * scale - centre
    return sums[0] - early * early, sums[1] - late * late


@kernel
def _score_all(tables: Tables, features: np.ndarray, scores: np.ndarray) -> None:
    tile, pdf_scores = new_tile(tables), np.empty(TILE, np.float32)
    for start in range(0, len(features), TILE):
        fill_tile(tile, features, start)
        for pdf in range(scores.shape[1]):
            score_tile(tables, pdf, tile, pdf_scores)
            for lane in range(min(TILE, len(features) - start)):
                scores[start + lane, pdf] = pdf_scores[lane]


@inline
def new_shares(tables: Tables) -> np.ndarray:
    return np.zeros(tables.largest + WIDTH, np.float32)


@inline(fastmath=SAFE_FASTMATH, _nrt=False)
def share_frame(tables: Tables, pdf: int, features: np.ndarray, frame: int, shares: np.ndarray) -> float:
    """Write the posterior of each of the pdf's Gaussians to `shares`, and return the log-likelihood."""
    first, count = tables.first[pdf], tables.first[pdf + 1] - tables.first[pdf]
    top = np.float32(-np.inf)
    for k in range(count):
        shares[k] = tables.constants[first + k] - _distance(tables, first + k, features, frame)
        top = max(top, shares[k])
    for k in range(0, count, WIDTH):
        store(shares, k, _exp(load(shares, k) - top))
    total = np.float32(0)
    for k in range(count):
        total += shares[k]
    for k in range(0, count, WIDTH):
        store(shares, k, load(shares, k) * (np.float32(1) / total))
    return top + log(total)


@inline(fastmath=SAFE_FASTMATH)
def _distance(tables: Tables, gaussian: int, features: np.ndarray, frame: int) -> np.float32:
    distance = np.float32(0)
    for i in range(DIMS):
        offset = features[frame, i] * tables.scales[gaussian, i] - tables.centres[gaussian, i]
        distance += offset * offset
    return distance


@kernel
def _follow(
    tables: Tables, features: np.ndarray, pdfs: np.ndarray, scores: np.ndarray, gaussians: np.ndarray
) -> None:
    shares = new_shares(tables)
    for frame, pdf in enumerate(pdfs):
        scores[frame], best = share_frame(tables, pdf, features, frame, shares), 0
        for k in range(tables.first[pdf + 1] - tables.first[pdf]):
            best = k if shares[k] > shares[best] else best
        gaussians[frame] = tables.first[pdf] + best
