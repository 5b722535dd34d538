"""The semirings. All multiply by adding natural-log scores, and differ in how they add.

So a kernel takes one flag at run time, sum or max, and is compiled once for all of them.
"""

import math
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latticework._kernels.jit import inline
from latticework.errors import LatticeworkError

MAX_SCORE = 1e30
"""The largest size of a finite score. Below it, no path's sum overflows float32."""


class Semiring(StrEnum):
    """How the scores of alternative paths combine. Every operation also takes the name as a string.

    `TROPICAL` keeps the best score, and `LOG` the log of the summed probabilities. `PROBABILITY` is
    `LOG` seen through exp: weights go in and come out as probabilities, and are held as logs in
    between, so that long paths do not underflow.
    """

    TROPICAL = "tropical"
    LOG = "log"
    PROBABILITY = "probability"

    @classmethod
    def _missing_(cls, value: object) -> Any:
        raise LatticeworkError(f"there is no semiring {value!r}; choose from {', '.join(cls)}")

    @property
    def sums(self) -> bool:
        """Whether alternatives add up. This is all that a kernel needs to know of a semiring."""
        return self is not Semiring.TROPICAL

    def to_scores(self, weights: ArrayLike) -> np.ndarray:
        weights = np.asarray(weights, np.float64)
        if self is not Semiring.PROBABILITY:
            return weights
        if (weights < 0).any():
            raise LatticeworkError(f"a probability cannot be negative, and one is {weights.min():g}")
        with np.errstate(divide="ignore"):
            return np.log(weights)

    def from_scores(self, scores: ArrayLike) -> np.ndarray:
        scores = np.asarray(scores, np.float64)
        return np.exp(scores) if self is Semiring.PROBABILITY else scores


@inline
def is_score(score: float) -> bool:
    return abs(score) <= MAX_SCORE or score == -np.inf


@inline
def plus(a: float, b: float, sums: bool) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high + math.log1p(math.exp(low - high)) if sums and low > -np.inf else high


@inline
def quantize(score: float, tolerance: float) -> int:
    """An integer that scores share when they round to the same multiple of `tolerance`."""
    return np.float64(np.floor(score / tolerance + 0.5)).view(np.int64)  # type: ignore[return-value]


def scores_of_costs(costs: ArrayLike) -> np.ndarray:
    """Files hold costs. Some tools write the largest float32 for no path."""
    costs = np.asarray(costs)
    with np.errstate(invalid="ignore"):  # a NaN is reported later, with its state
        return np.where(costs > MAX_SCORE, -np.inf, 0 - costs)


def check_tolerance(tolerance: float) -> float:
    if not 0 < tolerance < math.inf:
        raise LatticeworkError(f"the tolerance must be a positive number, not {tolerance}")
    return float(tolerance)
