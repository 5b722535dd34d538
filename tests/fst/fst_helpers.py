"""Random FSTs, and oracles that share no code with the algorithms."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from latticework.fst import Fst

SEMIRINGS = ["tropical", "log", "probability"]
SEEDS = range(int(os.environ.get("LATTICEWORK_TRIALS", 60)))
FORMATS = Path(os.environ.get("LATTICEWORK_DATA", os.devnull)) / "formats"
needs_formats = pytest.mark.skipif(not FORMATS.is_dir(), reason="needs the files of other tools")


def random_fst(seed, cyclic=False, acceptor=False, epsilons=True, labels=2):
    """A small, unsorted FST, with dead ends and ties. Sums over its cycles converge."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 7))
    ends = rng.integers(size, size=(rng.integers(3 * size + 1), 2))
    if not cyclic:
        ends = np.sort(ends[ends[:, 0] != ends[:, 1]])
    ilabels, olabels = rng.integers(not epsilons, labels + 1, (2, len(ends)))
    scores = rng.integers(-3, 2, len(ends)) / 2 if seed % 2 else rng.normal(size=len(ends))
    if cyclic:
        scores = -np.abs(scores) - np.ceil(np.log(2 * np.bincount(ends[:, 0], minlength=size)[ends[:, 0]]))
    scores[rng.random(len(ends)) < 0.03] = -np.inf
    finals = np.where(rng.random(size) < 0.5, rng.integers(-2, 1, size) / 2, -np.inf)
    names = rng.permutation(size)
    olabels = ilabels if acceptor else olabels
    return Fst.from_arrays(*names[ends].T, ilabels, olabels, scores, finals[np.argsort(names)], names[0])


def add(semiring):
    return np.maximum if semiring == "tropical" else np.logaddexp


def arcs_of(fst, state):
    return [arc for arc in fst.arcs[fst.offsets[state] : fst.offsets[state + 1]].tolist() if arc[2] > -np.inf]


def all_paths(fst, floor=-np.inf):
    """(input, output, score) of each path. A cyclic FST needs a floor, and scores that only fall."""
    found, stack = [], [(fst.start, (), (), 0.0)] if fst.start >= 0 else []
    while stack:
        state, read, written, score = stack.pop()
        if score + fst.finals[state] > floor:
            found.append((read, written, score + float(fst.finals[state])))
        for ilabel, olabel, step, target in arcs_of(fst, state):
            if score + step > floor:
                stack.append((target, grow(read, ilabel), grow(written, olabel), score + step))
    return found


def grow(string, label):
    return (*string, label) if label else string


def combine(paths, semiring):
    scores = defaultdict(lambda: -np.inf)
    for read, written, score in paths:
        scores[read, written] = float(add(semiring)(scores[read, written], score))
    return dict(scores)


def star(matrix, semiring):
    """The combined score of all walks between each two states."""
    if semiring != "tropical":
        with np.errstate(divide="ignore"):
            sums = np.linalg.inv(np.eye(len(matrix)) - np.exp(matrix))
            return np.where(star(matrix, "tropical") > -np.inf, np.log(np.abs(sums)), -np.inf)
    best = np.where(np.eye(len(matrix)), 0, matrix)
    for middle in range(len(matrix)):
        best = np.maximum(best, best[:, [middle]] + best[[middle]])
    return best


def score_matrix(fst, semiring, kept=slice(None)):
    matrix = np.full((fst.num_states, fst.num_states), -np.inf)
    add(semiring).at(matrix, (fst.sources[kept], fst.arcs["target"][kept]), fst.arcs["score"][kept])
    return matrix


def relation(fst, semiring="tropical", length=3):
    """{(input, output): score} for all strings of up to `length` labels, exact over any cycles."""
    if fst.start < 0:
        return {}
    silent = (fst.arcs["ilabel"] == 0) & (fst.arcs["olabel"] == 0)
    closure, plus = star(score_matrix(fst, semiring, silent), semiring), add(semiring)
    arcs = list(zip(fst.sources[~silent].tolist(), fst.arcs[~silent].tolist(), strict=True))
    levels = defaultdict(lambda: defaultdict(lambda: np.full(fst.num_states, -np.inf)))
    levels[0][(), ()][fst.start] = 0
    found = {}
    for level in range(2 * length + 1):
        for (read, written), arrived in levels[level].items():
            scores = plus.reduce(arrived[:, None] + closure)
            if (total := plus.reduce(scores + fst.finals)) > -np.inf:
                found[read, written] = float(total)
            for source, (ilabel, olabel, step, target) in arcs:
                strings = grow(read, ilabel), grow(written, olabel)
                if scores[source] + step > -np.inf and max(map(len, strings)) <= length:
                    later = levels[sum(map(len, strings))][strings]
                    later[target] = plus(later[target], scores[source] + step)
    return found


def close_to(expected):
    return pytest.approx(expected, abs=3e-3)


def assert_equivalent(actual, expected, semiring="tropical", length=3):
    assert relation(actual, semiring, length) == close_to(relation(expected, semiring, length))


def assert_same_paths(actual, expected):
    """Lists of paths: equal sums and equal counts for each pair of strings."""
    assert sorted(path[:2] for path in actual) == sorted(path[:2] for path in expected)
    assert combine(actual, "log") == close_to(combine(expected, "log"))
    assert combine(actual, "tropical") == close_to(combine(expected, "tropical"))


def assert_identical(actual, expected):
    assert actual.start == expected.start
    assert [part.tolist() for part in actual.arrays] == [part.tolist() for part in expected.arrays]
    assert (actual.input_symbols, actual.output_symbols) == (expected.input_symbols, expected.output_symbols)
