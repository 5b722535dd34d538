"""Sums over paths."""

import numpy as np

from latticework._kernels.jit import kernel
from latticework.fst.arrays import Arrays
from latticework.fst.core import Fst
from latticework.fst.relaxation import Relaxation, new_relaxation, seed, settle
from latticework.fst.semiring import Semiring
from latticework.fst.structure import connect, transpose
from latticework.fst.sweeps import raise_scores, settles


def shortest_distance(
    fst: Fst, semiring: Semiring | str = Semiring.TROPICAL, *, reverse: bool = False
) -> np.ndarray:
    """float64 [states]: the combined weight of all paths from the start to each state.

    With `reverse`, that of all paths from each state to the end, final weights included.

    Raises:
        DivergenceError: if cycles make a weight infinite.
    """
    semiring = Semiring(semiring)
    if reverse:
        scores = fst.finals.astype(np.float64)
        if semiring.sums or not settles(raise_scores, fst, scores):
            scores, _ = distances_from(transpose(fst)[0], fst.finals, semiring)
    else:
        seeds = np.where(np.arange(fst.num_states) == fst.start, 0, -np.inf)
        scores, _ = distances_from(fst, seeds, semiring)
    with np.errstate(over="ignore"):  # a probability past float64 is inf
        return semiring.from_scores(scores)


def total_weight(fst: Fst, semiring: Semiring | str = Semiring.TROPICAL) -> float:
    """The combined weight of all complete paths: the best score, or the (log of the) summed probability."""
    fst = connect(fst)
    if fst.start < 0:
        return float(Semiring(semiring).from_scores(-np.inf))
    return float(shortest_distance(fst, semiring, reverse=True)[fst.start])


def distances_from(fst: Fst, seeds: np.ndarray, semiring: Semiring) -> tuple[np.ndarray, np.ndarray]:
    """Each state's score when paths begin with the scores `seeds` [states], and its best incoming arc."""
    search = new_relaxation(fst)
    _search(search, fst.arrays, np.array(seeds, np.float32), semiring.sums)
    return np.where(search.cells["reached"], search.cells["total"], -np.inf), search.cells["via"].copy()


@kernel(_nrt=False)
def _search(search: Relaxation, fst: Arrays, seeds: np.ndarray, sums: bool) -> None:
    for state, score in enumerate(seeds):
        if score > -np.inf:
            seed(search, state, np.float64(score))
    settle(search, fst, sums)
