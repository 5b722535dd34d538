"""Linear maps of the features that raise their likelihood: fMLLR for a speaker, MLLT for a corpus.

Both maximise `count * log|det A| + Σᵢ (wᵢ · pullᵢ - wᵢ scatterᵢ wᵢ / 2)` over the rows wᵢ of a map whose
square part is A, one row at a time (Gales, "Maximum likelihood linear transformations", 1998).
"""

import math
from dataclasses import dataclass

import numpy as np

from latticework._kernels.jit import SAFE_FASTMATH, inline, kernel
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.projection import DIMS

_BLOCK = 256  # rows whose products fit in the cache
_SWEEPS = 30
_RIDGE = 1e-6  # keeps a scatter invertible when a feature is constant


@dataclass(frozen=True)
class MapStatistics:
    """Sums over frames, with each frame x extended by a 1 and assigned to one Gaussian.

    Attributes:
        scatter: [DIMS, DIMS + 1, DIMS + 1], for each feature i the sum of x xᵀ / varianceᵢ.
        pull: [DIMS, DIMS + 1], the sum of x meanᵢ / varianceᵢ.
    """

    frames: float
    scatter: np.ndarray
    pull: np.ndarray

    @classmethod
    def of_frames(cls, gmm: Gmm, features: np.ndarray, gaussians: np.ndarray) -> "MapStatistics":
        """For fMLLR, from the features [T, DIMS] that the map will apply to, and their Gaussians [T]."""
        points, precisions = _extended(features), 1 / gmm.variances[gaussians]
        pull = (precisions * gmm.means[gaussians]).T @ points
        return cls(len(points), weighted_scatter(points, precisions), pull.astype(float))

    @classmethod
    def of_residuals(cls, gmm: Gmm, features: np.ndarray, gaussians: np.ndarray) -> "MapStatistics":
        """For MLLT (Gales, "Semi-tied covariance matrices for hidden Markov models", 1999).

        It maps the means too. So x is the frame less its mean, with no 1 and no pull.
        """
        scatter = weighted_scatter(features - gmm.means[gaussians], 1 / gmm.variances[gaussians])
        return cls(len(features), scatter, np.zeros((DIMS, DIMS)))

    @classmethod
    def expected(cls, gmm: Gmm, counts: np.ndarray) -> "MapStatistics":
        """What the model itself would give with these frames [G] from each Gaussian. Their best map is I."""
        points, precisions = _extended(gmm.means), (counts[:, None] / gmm.variances).astype(np.float32)
        scatter = weighted_scatter(points, precisions)
        scatter[:, range(DIMS), range(DIMS)] += precisions.T @ gmm.variances
        return cls(counts.sum(), scatter, ((precisions * gmm.means).T @ points).astype(float))

    def __add__(self, other: "MapStatistics") -> "MapStatistics":
        return MapStatistics(self.frames + other.frames, self.scatter + other.scatter, self.pull + other.pull)

    def best_map(self, start: np.ndarray | None = None) -> np.ndarray:
        """[DIMS, N] for a scatter [DIMS, N, N]. The search starts from the identity, or from `start`."""
        size = self.pull.shape[1]
        rows = np.eye(DIMS, size) if start is None else start.copy()
        ridge = _RIDGE * (self.frames + self.scatter.diagonal(axis1=1, axis2=2))
        inverses = np.linalg.inv(self.scatter + ridge[:, :, None] * np.eye(size))
        resting = np.einsum("ijk,ik->ij", inverses, self.pull)
        _sweep(rows, np.linalg.inv(rows[:, :DIMS]).T.copy(), inverses, resting, float(self.frames))
        return rows


def _extended(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points, np.ones(len(points), points.dtype)])


def weighted_scatter(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """float64 [K, N, N]: for each column of weights [T, K], the weighted sum of x xᵀ over points [T, N]."""
    size = points.shape[1]
    rows, columns = np.triu_indices(size)
    sums = np.zeros((len(rows), weights.shape[1]))
    for start in range(0, len(points), _BLOCK):
        block = points[start : start + _BLOCK].T.copy()
        sums += (block[rows] * block[columns]) @ weights[start : start + _BLOCK]
    scatter = np.empty((weights.shape[1], size, size))
    scatter[:, rows, columns] = scatter[:, columns, rows] = sums.T
    return scatter


@kernel(fastmath=SAFE_FASTMATH)
def _sweep(
    rows: np.ndarray, cofactors: np.ndarray, inverses: np.ndarray, resting: np.ndarray, count: float
) -> None:
    """`cofactors` is A⁻ᵀ, and stays so. Row i would be `resting[i]` if the determinant did not count."""
    direction = np.empty(rows.shape[1])
    for _ in range(_SWEEPS):
        for i in range(DIMS):
            for j in range(len(direction)):
                direction[j] = _dot(inverses[i, j], cofactors[i])
            # The best step solves a s² + b s = count. The positive root keeps the determinant's sign.
            a, b = _dot(direction, cofactors[i]), _dot(resting[i], cofactors[i])
            step = (math.sqrt(b * b + 4 * a * count) - b) / (2 * a)
            for j in range(len(direction)):
                rows[i, j] = resting[i, j] + step * direction[j]
            _follow_row(cofactors, rows[i], i)


@inline(fastmath=SAFE_FASTMATH)
def _follow_row(cofactors: np.ndarray, row: np.ndarray, index: int) -> None:
    """Correct A⁻ᵀ for a new row of A: its own cofactors get a product of 1 with it, and the others of 0."""
    scale = 1 / _dot(row, cofactors[index])
    for j in range(DIMS):
        cofactors[index, j] *= scale
    for other in range(DIMS):
        if other != index:
            overlap = _dot(row, cofactors[other])
            for j in range(DIMS):
                cofactors[other, j] -= overlap * cofactors[index, j]


@inline(fastmath=SAFE_FASTMATH)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    """Over the first DIMS entries."""
    total = 0.0
    for j in range(DIMS):
        total += a[j] * b[j]
    return total
