"""Any HMM of N states, given as three arrays of natural logs in which -inf is probability 0.

`log_start` is [N], `log_transitions[i, j]` is the step from state i to state j, and `log_emissions` is
[T, N]. None of them has to be normalised, and a path may end in any state.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latticework._kernels.jit import inline, kernel
from latticework._kernels.lanes import WIDTH
from latticework.errors import LatticeworkError

_FAULTS = (
    *(f"{name} holds NaN or +inf" for name in ("log_start", "log_transitions", "log_emissions")),
    "log_start and log_transitions hold probabilities; pass their natural log",
)


class Trellis(NamedTuple):
    """The three arrays, checked, as contiguous float64."""

    start: np.ndarray
    transitions: np.ndarray
    emissions: np.ndarray


def checked_trellis(log_start: ArrayLike, log_transitions: ArrayLike, log_emissions: ArrayLike) -> Trellis:
    start, transitions = _as_scores(log_start, "log_start"), _as_scores(log_transitions, "log_transitions")
    emissions = _as_scores(log_emissions, "log_emissions")
    if start.ndim != 1 or not len(start):
        raise LatticeworkError(f"log_start has shape {start.shape}, and needs one score for each state")
    if transitions.shape != 2 * start.shape:
        raise LatticeworkError(
            f"log_transitions has shape {transitions.shape}, and log_start has {len(start)} states"
        )
    if emissions.shape[1:] != start.shape:
        advice = "; transpose it" if emissions.shape[:-1] == start.shape else ""
        raise LatticeworkError(
            f"log_emissions has shape {emissions.shape}, not [frames, {len(start)} states]{advice}"
        )
    if (fault := _first_fault(start, transitions, emissions)) >= 0:
        raise LatticeworkError(_FAULTS[fault])
    return Trellis(start, transitions, emissions)


def no_path(frame: int) -> LatticeworkError:
    return LatticeworkError(f"no path has a probability above 0: no state is possible at frame {frame}")


def _as_scores(values: ArrayLike, name: str) -> np.ndarray:
    if hasattr(values, "detach"):  # a torch tensor
        values = values.detach().cpu().double()
    try:
        array = np.asarray(values, np.float64, order="C")
    except (ValueError, TypeError) as error:
        raise LatticeworkError(f"{name} is not an array of numbers: {error}") from error
    # Numba would compile every kernel again for a read-only array.
    return array if array.flags.carray else array.copy()


@kernel(_nrt=False)
def _first_fault(start: np.ndarray, transitions: np.ndarray, emissions: np.ndarray) -> int:
    """An index into `_FAULTS`, or -1. One call checks all, since a small HMM has no time for more."""
    are_probabilities = _is_distribution(start)
    for state in range(len(start)):
        are_probabilities = are_probabilities and _is_distribution(transitions[state])
    faults = _is_undefined(start), _is_undefined(transitions), _is_undefined(emissions), are_probabilities
    for index, found in enumerate(faults):
        if found:
            return index
    return -1


@inline
def _is_undefined(scores: np.ndarray) -> bool:
    count, flat = 0, scores.flat
    for index in range(scores.size):
        count += not flat[index] < np.inf
    return count > 0


@inline
def _is_distribution(row: np.ndarray) -> bool:
    total = 0.0
    for value in row:
        total += value if value >= 0 else np.inf
    return abs(total - 1) < 1e-4


@inline
def in_blocks(matrix: np.ndarray, filler: float) -> np.ndarray:
    """[B, N, WIDTH]: the columns of a matrix [N, N] in blocks of lanes, of which the last is filled up."""
    states = len(matrix)
    blocks = np.empty((-(-states // WIDTH), states, WIDTH))
    for row in range(states):
        for column in range(len(blocks) * WIDTH):
            blocks[column // WIDTH, row, column % WIDTH] = matrix[row, column] if column < states else filler
    return blocks


@kernel(_nrt=False)
def find_spans(matrix: np.ndarray, spans: np.ndarray) -> None:
    """Write the (start, stop) of the columns outside which each row is -inf, as most of a chain's are."""
    for index, row in enumerate(matrix):
        start, stop = 0, len(row)
        while start < stop and row[start] == -np.inf:
            start += 1
        while start < stop and row[stop - 1] == -np.inf:
            stop -= 1
        spans[index, 0], spans[index, 1] = start, stop
