"""Any HMM of N states, given as three arrays of natural logs in which -inf is probability 0.

`log_start` is [N], `log_transitions[i, j]` is the step from state i to state j, and `log_emissions` is
[T, N]. None of them has to be normalised, and a path may end in any state.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latticework._jit import inline, kernel
from latticework.errors import LatticeworkError


class Trellis(NamedTuple):
    """The three arrays, checked, as contiguous float64."""

    start: np.ndarray
    transitions: np.ndarray
    emissions: np.ndarray


def checked_trellis(log_start: ArrayLike, log_transitions: ArrayLike, log_emissions: ArrayLike) -> Trellis:
    start, transitions = checked_chain(log_start, log_transitions)
    emissions = _as_scores(log_emissions, "log_emissions")
    if emissions.ndim != 2 or emissions.shape[1] != len(start):
        advice = "; transpose it" if emissions.shape[:1] == start.shape and emissions.ndim == 2 else ""
        raise LatticeworkError(
            f"log_emissions has shape {emissions.shape}, not [frames, {len(start)} states]{advice}"
        )
    return Trellis(start, transitions, emissions)


def checked_chain(log_start: ArrayLike, log_transitions: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    start, transitions = _as_scores(log_start, "log_start"), _as_scores(log_transitions, "log_transitions")
    if start.ndim != 1 or not len(start):
        raise LatticeworkError(f"log_start has shape {start.shape}, and needs one score for each state")
    if transitions.shape != 2 * start.shape:
        raise LatticeworkError(
            f"log_transitions has shape {transitions.shape}, and log_start has {len(start)} states"
        )
    if _holds_probabilities(start, transitions):
        raise LatticeworkError("log_start and log_transitions hold probabilities; pass their natural log")
    return start, transitions


def no_path(frame: int) -> LatticeworkError:
    return LatticeworkError(f"no path has a probability above 0: no state is possible at frame {frame}")


def _as_scores(values: ArrayLike, name: str) -> np.ndarray:
    if hasattr(values, "detach"):  # a torch tensor
        values = values.detach().cpu().double()
    try:
        array = np.asarray(values, np.float64, order="C")
    except (ValueError, TypeError) as error:
        raise LatticeworkError(f"{name} is not an array of numbers: {error}") from error
    if not array.flags.carray:  # Numba would compile every kernel again for a read-only array
        array = array.copy()
    if _count_faults(array.ravel()):
        raise LatticeworkError(f"{name} holds NaN or +inf")
    return array


@kernel(_nrt=False)
def _count_faults(scores: np.ndarray) -> int:
    count = 0
    for index in range(len(scores)):
        count += not scores[index] < np.inf
    return count


@kernel(_nrt=False)
def _holds_probabilities(start: np.ndarray, transitions: np.ndarray) -> bool:
    found = _is_distribution(start)
    for state in range(len(start)):
        found = found and _is_distribution(transitions[state])
    return found


@inline
def _is_distribution(row: np.ndarray) -> bool:
    total = 0.0
    for value in row:
        total += value if value >= 0 else np.inf
    return abs(total - 1) < 1e-4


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
