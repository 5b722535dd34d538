"""Fitting any HMM to sequences by expectation maximisation (Baum et al., 1970)."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from latticework._runtime.threads import parallel_map
from latticework.errors import LatticeworkError
from latticework.trellis.dense import checked_trellis
from latticework.trellis.dense.forward_backward import Chain

_BATCH_CELLS = 1 << 17  # frames times states
_UNSEEN = 1e-10  # a state with fewer expected frames keeps its parameters
_ROUNDING = 1e-13  # of a sum of squares
_WIDEST_RANGE = 1e8  # squared standard deviations from an origin, within which squares keep 8 digits
_NO_SPREAD = 1e-3  # the variance of a constant, as a share of the narrowest other state's


class Emitter(Protocol):
    """How N states emit observations. `Categorical` and `Gaussian` are two; write your own like them."""

    def scores(self, observations: np.ndarray) -> np.ndarray:
        """The log-likelihoods [T, N] of some frames. They may be those of several sequences, end to end."""

    def statistics(self, observations: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """What `refit` needs to know of these frames, in an array that can be added to those of others."""

    def refit(self, statistics: np.ndarray) -> "Emitter":
        """The emitter that best fits the summed statistics."""


@dataclass(frozen=True)
class Fit:
    """A fitted HMM. `scores` holds the log-likelihood of all sequences before each update."""

    log_start: np.ndarray
    log_transitions: np.ndarray
    emitter: Emitter
    scores: tuple[float, ...]


def baum_welch(
    log_start: ArrayLike,
    log_transitions: ArrayLike,
    emitter: Emitter,
    sequences: Iterable[ArrayLike],
    iterations: int = 100,
    tolerance: float = 1e-4,
) -> Fit:
    """Improve an HMM until an update gains under `tolerance` nats a frame. What is impossible stays so."""
    start, transitions, _ = checked_trellis(log_start, log_transitions, np.empty((0, np.size(log_start))))
    # Otherwise the first score would be no likelihood, and a state that is never left would keep its counts.
    start, transitions = (_normalized(np.exp(logs - _highest(logs)), logs) for logs in (start, transitions))
    given = [np.asarray(sequence) for sequence in sequences]
    if any(array.ndim == 0 for array in given):
        raise LatticeworkError("sequences must be a list of sequences; put a single one in a list")
    if not (arrays := [array for array in given if len(array)]):
        raise LatticeworkError("the sequences hold no observations")
    if len({array.shape[1:] for array in arrays}) > 1:
        raise LatticeworkError("the frames of all sequences must have one shape")
    frames, batches = sum(map(len, arrays)), _batches(arrays, _BATCH_CELLS // len(start) + 1)
    scores: list[float] = []
    # Where batches keep the cores busy, BLAS's own threads would only be in their way.
    with threadpool_limits(1, "blas") if len(batches) > 1 else nullcontext():
        for _ in range(iterations):
            expect = partial(_expect, start, transitions, Chain(transitions), emitter)
            try:
                score, starts, steps, statistics = reduce(_added, parallel_map(expect, batches))
            except LatticeworkError:
                _blame_sequence(expect, given)
                raise
            start, transitions = _normalized(starts, start), _normalized(steps, transitions)
            emitter = emitter.refit(statistics)
            scores.append(score)
            # A fall is no convergence: an emitter need not be normalised until it has been refitted.
            if len(scores) > 1 and abs(score - scores[-2]) < tolerance * frames:
                break
    return Fit(start, transitions, emitter, tuple(scores))


def _highest(logs: np.ndarray) -> np.ndarray:
    return np.nan_to_num(logs.max(axis=-1, keepdims=True), neginf=0)


def _blame_sequence(expect: Callable[[tuple[np.ndarray, np.ndarray]], list], given: list[np.ndarray]) -> None:
    """Raise the fault of a batch again, for the first sequence that has it alone."""
    for index, sequence in enumerate(given):
        try:
            if len(sequence):
                expect((sequence, np.arange(len(sequence)) == 0))
        except LatticeworkError as error:
            raise LatticeworkError(f"sequences[{index}]: {error}") from None


def _batches(sequences: list[np.ndarray], frames: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Sequences end to end, about this many frames in each batch, and bool [T] for where each begins."""
    offsets = np.cumsum([0, *map(len, sequences)])
    firsts = np.zeros(offsets[-1], bool)
    firsts[offsets[:-1]] = True
    cuts = offsets[1:-1][np.diff(offsets[:-1] // frames) > 0]
    return [*zip(np.split(np.concatenate(sequences), cuts), np.split(firsts, cuts), strict=True)]


def _expect(
    start: np.ndarray,
    transitions: np.ndarray,
    chain: Chain,
    emitter: Emitter,
    batch: tuple[np.ndarray, np.ndarray],
) -> list:
    """The score, the expected starts and transitions, and the emitter's statistics."""
    observations, firsts = batch
    sums = chain.sums(checked_trellis(start, transitions, emitter.scores(observations)), firsts)
    statistics = emitter.statistics(observations, sums.posteriors)
    return [sums.score, sums.posteriors[firsts].sum(axis=0), sums.transition_counts(), statistics]


def _added(totals: Iterable, parts: Iterable) -> list:
    return [total + part for total, part in zip(totals, parts, strict=True)]


def _normalized(counts: np.ndarray, old_logs: np.ndarray) -> np.ndarray:
    """The log of each row's shares. A row with no counts keeps its old ones."""
    totals = counts.sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(totals > _UNSEEN, np.log(counts / totals), old_logs)


class Categorical:
    """States that emit the symbols 0 to K - 1, with `log_probs` [N, K]. A sequence is [T] integers."""

    def __init__(self, log_probs: ArrayLike) -> None:
        self.log_probs = np.array(log_probs, np.float64)
        if self.log_probs.ndim != 2 or not (self.log_probs <= 0).all():
            raise LatticeworkError(
                "log_probs must be [states, symbols] and hold natural logs of probabilities"
            )

    def scores(self, observations: ArrayLike) -> np.ndarray:
        symbols, count = np.asarray(observations), self.log_probs.shape[1]
        if symbols.ndim != 1 or symbols.dtype.kind not in "iu" or ((symbols < 0) | (symbols >= count)).any():
            raise LatticeworkError(f"a sequence must be a flat array of whole numbers from 0 to {count - 1}")
        return self.log_probs.T[symbols]

    def statistics(self, observations: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        cells = observations.astype(np.intp)[:, None] + np.arange(
            0, self.log_probs.size, self.log_probs.shape[1]
        )
        return np.bincount(cells.ravel(), posteriors.ravel(), self.log_probs.size).reshape(
            self.log_probs.shape
        )

    def refit(self, statistics: np.ndarray) -> "Categorical":
        return Categorical(_normalized(statistics, self.log_probs))


class Gaussian:
    """States that emit independent normals, with `means` and `variances` [N, D]. A sequence is [T, D]."""

    def __init__(self, means: ArrayLike, variances: ArrayLike) -> None:
        self.means, self.variances = np.array(means, np.float64), np.array(variances, np.float64)
        if self.means.ndim != 2 or self.means.shape != self.variances.shape or not (self.variances > 0).all():
            raise LatticeworkError(
                "means and variances must both be [states, features], and variances above 0"
            )
        # Squares are taken from an origin, or a large offset would eat their digits. One origin for all
        # states makes the work a matrix product. States that lie too far apart for that have their own.
        centre = self.means.mean(axis=0, keepdims=True)
        is_near = ((self.means - centre) ** 2 < _WIDEST_RANGE * self.variances).all()
        self._origins = centre if is_near else self.means

    def scores(self, observations: ArrayLike) -> np.ndarray:
        means = self.means - self._origins
        constants = -0.5 * (np.log(2 * np.pi * self.variances) + means**2 / self.variances).sum(axis=1)
        weights = np.column_stack([constants, means / self.variances, -0.5 / self.variances])
        parts = [powers @ weights[states].T for states, powers in self._powers(observations)]
        return np.hstack(parts) if parts[1:] else parts[0]

    def statistics(self, observations: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return np.vstack([posteriors[:, states].T @ powers for states, powers in self._powers(observations)])

    def refit(self, statistics: np.ndarray) -> "Gaussian":
        seen = statistics[:, :1] > _UNSEEN
        shifts, squares = np.hsplit(statistics[:, 1:] / np.maximum(statistics[:, :1], _UNSEEN), 2)
        means, variances = np.where(seen, shifts + self._origins, self.means), squares - shifts**2
        # Only a state that saw one value gets a floor. It is never above the old variance, so that the
        # update cannot lower the likelihood.
        has_spread = seen & (variances > _ROUNDING * squares + (_ROUNDING * abs(means).max(axis=0)) ** 2)
        narrowest = np.nan_to_num(variances.min(axis=0, where=has_spread, initial=np.inf), posinf=1)
        floors = np.minimum(self.variances, np.where(seen, _NO_SPREAD * narrowest, np.inf))
        return Gaussian(means, np.where(has_spread, variances, floors))

    def _powers(self, observations: ArrayLike) -> Iterator[tuple[slice, np.ndarray]]:
        """For each origin, its states and [T, 1 + 2D]: 1, x and x²."""
        vectors, features = np.asarray(observations, np.float64), self.means.shape[1]
        if vectors.shape[1:] != (features,) or not np.isfinite(vectors).all():
            raise LatticeworkError(f"a sequence must be [frames, {features} features], all finite")
        for state, origin in enumerate(self._origins):
            states, offsets = slice(state, state + 1 if self._origins[1:].size else None), vectors - origin
            yield states, np.column_stack([np.ones(len(vectors)), offsets, offsets**2])
