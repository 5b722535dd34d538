"""Forward-backward in plain probabilities with a scale for each frame, for as long as that loses nothing.

It holds while each state can be entered with a probability well above underflow. What did underflow is then
far too small to change any sum. That is so for most HMMs in which every state leads to every other.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.lanes import WIDTH, load, spread, store
from latticework.trellis.dense import Trellis, in_blocks

LOG_NEGLIGIBLE = -340.0
"""Factors below this count as 0, so that no product of two is subnormal and slow."""

_LEAST_ENTRY = np.exp(-100.0)


class ScaledSums(NamedTuple):
    """The score, the posteriors [T, N], and what the transitions' counts are made of.

    Attributes:
        filtered: [T, N], each state's probability given the frames up to and with its own.
        gains: [T, N], each posterior over the probability of entering that state; 0 in a first frame.
    """

    score: float
    posteriors: np.ndarray
    filtered: np.ndarray
    gains: np.ndarray
    factors: np.ndarray

    def transition_counts(self) -> np.ndarray:
        """[N, N], how often each transition is expected to be taken."""
        return self.factors * (self.filtered[:-1].T @ self.gains[1:])


def scaled_sums(trellis: Trellis, firsts: np.ndarray, factors: np.ndarray, shift: float) -> ScaledSums | None:
    """`Chain.sums` with `factors = exp(transitions - shift)`. None where it would not be exact."""
    alpha, entries, posteriors = (np.empty_like(trellis.emissions) for _ in range(3))
    peaks, totals = _below_peaks(trellis.start, trellis.emissions, firsts, alpha), np.empty(len(alpha))
    if peaks == -np.inf or not _forward(factors, firsts, np.exp(alpha, out=alpha), entries, totals):
        return None
    _backward(factors, firsts, alpha, entries, posteriors)
    score = peaks + float(np.log(totals).sum()) + shift * (len(alpha) - np.count_nonzero(firsts))
    return ScaledSums(score, posteriors, alpha, entries, factors)


@kernel(_nrt=False)
def _below_peaks(start: np.ndarray, emissions: np.ndarray, firsts: np.ndarray, relative: np.ndarray) -> float:
    """Write each frame's scores less their highest, with `start` in the firsts. Returns the sum of those."""
    peaks = 0.0
    for t in range(len(emissions)):
        peak = -np.inf
        for state in range(len(start)):
            relative[t, state] = score = emissions[t, state] + (start[state] if firsts[t] else 0.0)
            peak = score if score > peak else peak
        for state in range(len(start)):
            score = relative[t, state] - peak
            relative[t, state] = score if score > LOG_NEGLIGIBLE else -np.inf
        peaks += peak
    return peaks


@kernel
def _forward(
    factors: np.ndarray, firsts: np.ndarray, alpha: np.ndarray, entries: np.ndarray, totals: np.ndarray
) -> bool:
    """Turn the likelihoods in `alpha` into rows that sum to 1. Returns whether all `entries` are reliable."""
    blocks, product, scale = in_blocks(factors, 0.0), np.ones(len(factors) + WIDTH), 1.0
    for t in range(len(alpha)):
        total, least = 0.0, 1.0
        for state in range(len(factors)):
            entries[t, state] = entry = 1.0 if firsts[t] else product[state] * scale
            alpha[t, state] *= entry
            total, least = total + alpha[t, state], min(least, entry)
        if least < _LEAST_ENTRY:
            return False
        totals[t], scale = total, 1 / total
        _multiply(alpha, t, blocks, product)  # before scaling, so that it does not wait for the division
        for state in range(len(factors)):
            alpha[t, state] *= scale
    return True


@kernel
def _backward(
    factors: np.ndarray, firsts: np.ndarray, alpha: np.ndarray, entries: np.ndarray, posteriors: np.ndarray
) -> None:
    """Each state hands its posterior back in the shares that its sources had. `entries` become gains."""
    blocks, product = in_blocks(factors.T, 0.0), np.ones(len(factors) + WIDTH)
    for t in range(len(alpha) - 1, -1, -1):
        for state in range(len(factors)):
            posteriors[t, state] = alpha[t, state] * product[state]
            entries[t, state] = alpha[t, state] / entries[t, state] * product[state]
        _multiply(entries, t, blocks, product)
        if firsts[t]:
            for state in range(len(factors)):
                entries[t, state], product[state] = 0, 1


@inline(_nrt=False)
def _multiply(rows: np.ndarray, t: int, blocks: np.ndarray, product: np.ndarray) -> None:
    """Write the product of row t and a matrix that is `in_blocks`."""
    for block in range(len(blocks)):
        total = spread(0.0)
        for source in range(rows.shape[1]):
            total = total + load(blocks, (block, source, 0)) * rows[t, source]
        store(product, block * WIDTH, total)
