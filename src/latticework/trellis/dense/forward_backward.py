"""Sums over all paths of any HMM. `dense` describes the arrays.

Where `scaled` would lose something, α and β are kept as logs. Each step is still a product in the linear
domain, which needs no exp for each transition. A state that this leaves near underflow is summed again in
logs, so any range of scores is exact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latticework._kernels.jit import SAFE_FASTMATH, inline, kernel
from latticework.trellis.dense import Trellis, checked_trellis, find_spans, no_path
from latticework.trellis.dense.scaled import LOG_NEGLIGIBLE, ScaledSums, scaled_sums

_LOG_RELIABLE = -300.0  # a sum above this loses nothing by the negligible factors


@dataclass(frozen=True, slots=True)
class Posteriors:
    """The probability of each state at each frame, float64 [T, N]; and the log of the sum over all paths."""

    posteriors: np.ndarray
    score: float


class _Steps(NamedTuple):
    """Row j holds the transitions that are summed into state j."""

    logs: np.ndarray
    factors: np.ndarray  # exp(logs - shift)
    shift: float
    spans: np.ndarray


class Chain:
    """Checked transitions [N, N], made ready for any number of sequences."""

    def __init__(self, transitions: np.ndarray) -> None:
        self._logs, highest = transitions, float(transitions.max())
        self._shift = highest if highest > -np.inf else 0.0
        self._factors = _exp(transitions - self._shift)

    def sums(self, trellis: Trellis, firsts: np.ndarray) -> "ScaledSums | LogSums":
        """For sequences end to end with these transitions. `firsts`, bool [T], marks where each begins."""
        return scaled_sums(trellis, firsts, self._factors, self._shift) or LogSums(trellis, firsts, self)

    @cached_property
    def forward(self) -> _Steps:
        return self._steps(self._logs.T.copy(), self._factors.T.copy())

    @cached_property
    def backward(self) -> _Steps:
        return self._steps(self._logs, self._factors)

    def _steps(self, logs: np.ndarray, factors: np.ndarray) -> _Steps:
        steps = _Steps(logs, factors, self._shift, np.empty((len(logs), 2), np.int64))
        find_spans(logs, steps.spans)
        return steps


def _exp(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs, out=np.zeros(logs.shape), where=logs > LOG_NEGLIGIBLE)


def forward_backward(
    log_start: ArrayLike, log_transitions: ArrayLike, log_emissions: ArrayLike
) -> Posteriors:
    """How probable each state is at each frame, given all frames. The arguments are those of `viterbi`."""
    trellis = checked_trellis(log_start, log_transitions, log_emissions)
    if not len(trellis.emissions):
        return Posteriors(trellis.emissions.copy(), 0.0)
    firsts = np.zeros(len(trellis.emissions), bool)
    firsts[0] = True
    sums = Chain(trellis.transitions).sums(trellis, firsts)
    return Posteriors(sums.posteriors, sums.score)


class LogSums:
    """α and β [T, N] as logs. α[t] includes frame t's emission, and β[t] does not."""

    def __init__(self, trellis: Trellis, firsts: np.ndarray, chain: Chain) -> None:
        self.emissions, self.steps, lasts = trellis.emissions, chain.backward, np.roll(firsts, -1)
        self.alpha, self.beta = np.empty((2, *self.emissions.shape))
        self.alpha[firsts], self.beta[lasts] = trellis.start, 0
        scratch = np.empty((2, len(trellis.start)))
        _sweep(chain.forward, self.emissions, firsts, 1, self.alpha, scratch)
        self.alpha += self.emissions
        scores = np.logaddexp.reduce(self.alpha[lasts], axis=1)
        self.score = float(scores.sum())
        if self.score == -np.inf:
            dead = np.isneginf(self.alpha).all(axis=1).argmax()
            raise no_path(int(firsts[dead::-1].argmax()))
        _sweep(chain.backward, self.emissions, lasts, -1, self.beta, scratch)
        self.beta -= scores[firsts.cumsum() - 1, None]  # so that α + β is the log posterior
        self._steps_on = np.flatnonzero(~lasts)

    @cached_property
    def posteriors(self) -> np.ndarray:
        logs = self.alpha + self.beta
        shares = np.exp(logs, out=logs)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def transition_counts(self) -> np.ndarray:
        """[N, N], how often each transition is expected to be taken."""
        frames = self._steps_on
        left, right = self.alpha[frames], self.beta[frames + 1] + self.emissions[frames + 1]
        left_top, right_top = left.max(axis=1, keepdims=True), right.max(axis=1, keepdims=True)
        # Where the best past and the best future hardly join, a product would miss the pairs that do.
        scales = left_top + right_top + self.steps.shift
        joined = scales[:, 0] < -_LOG_RELIABLE
        counts = _exp(left - left_top)[joined].T @ (_exp(right - right_top)[joined] * np.exp(scales[joined]))
        counts *= self.steps.factors
        for t in np.flatnonzero(~joined):
            used = left[t] + self.beta[frames[t]] > LOG_NEGLIGIBLE
            counts[used] += _exp(left[t, used, None] + self.steps.logs[used] + right[t])
        return counts


@kernel(_nrt=False)
def _sweep(
    steps: _Steps,
    emissions: np.ndarray,
    given: np.ndarray,
    direction: int,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill `sums` [T, N] onwards (1) or back (-1) from the rows `given`. None has its own emission."""
    frames, states = emissions.shape
    logs, shares = scratch[0], scratch[1]
    t = 0 if direction > 0 else frames - 1
    for _ in range(frames - 1):
        top = -np.inf
        for state in range(states):
            logs[state] = sums[t, state] + emissions[t, state]
            top = max(top, logs[state])
        for state in range(states):
            shares[state] = np.exp(logs[state] - top) if logs[state] - top > LOG_NEGLIGIBLE else 0.0
        t += direction
        for state in range(0 if given[t] else states):
            start, stop = steps.spans[state, 0], steps.spans[state, 1]
            total = np.log(_dot(shares[start:stop], steps.factors[state, start:stop]))
            if total > _LOG_RELIABLE:
                sums[t, state] = total + top + steps.shift
            else:
                sums[t, state] = _log_dot(logs[start:stop], steps.logs[state, start:stop])


@inline(fastmath=SAFE_FASTMATH)
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@inline
def _log_dot(left: np.ndarray, right: np.ndarray) -> float:
    top, total = -np.inf, 0.0
    for index in range(len(left)):
        top = max(top, left[index] + right[index])
    for index in range(len(left)):
        if left[index] + right[index] - top > LOG_NEGLIGIBLE:
            total += np.exp(left[index] + right[index] - top)
    return top + np.log(total)
