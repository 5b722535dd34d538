import itertools

import numpy as np
import pytest
from tracing import traced_memory

import latticework as lw
from latticework.trellis import forced


def collapse(path, blank=0):
    return [token for token, _ in itertools.groupby(path) if token != blank]


def plain_viterbi(scores, labels, blank=0):
    """The textbook recursion over 2U + 1 states, with every pointer kept. Ties stay in their state."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    may_skip = np.append([False, False], states[2:] != states[:-2])[: len(states)]
    best = np.append(0.0, np.full(len(states) - 1, -np.inf))
    moves = []
    for row in scores.astype(np.float64):
        padded = np.append([-np.inf, -np.inf], best)
        options = np.stack([best, padded[1:-1], np.where(may_skip, padded[:-2], -np.inf)])
        moves.append(options.argmax(axis=0))
        best = options.max(axis=0) + row[states]
    state = len(states) - 1 - best[::-1][:2].argmax()
    path = []
    for move in reversed(moves):
        path.append(states[state])
        state -= move[state]
    return path[::-1], best[-2:].max()


def planted(rng, frames, labels, classes, margin):
    """Noise in which one legal path stands out by `margin`."""
    target = rng.integers(1, classes, labels)
    path = np.zeros(frames, np.int64)
    path[2 * np.sort(rng.choice(frames // 2, labels, replace=False))] = target
    scores = rng.standard_normal((frames, classes), np.float32) - margin
    scores[np.arange(frames), path] += margin
    return scores, target, path


@pytest.mark.parametrize("seed", range(60))
def test_equals_full_enumeration(seed):
    rng = np.random.default_rng(seed)
    frames, blank = rng.integers(1, 7), rng.integers(3)
    scores = -rng.exponential(2, (frames, 3)).astype(np.float32)
    scores[rng.random(frames) < 0.3, rng.integers(3)] = -np.inf
    best = {}
    for path in itertools.product(range(3), repeat=frames):
        target = tuple(collapse(path, blank))
        best[target] = max(best.get(target, -np.inf), scores[np.arange(frames), path].sum(dtype=float))
    for target, score in best.items():
        if score == -np.inf:
            with pytest.raises(lw.LatticeworkError, match="no path"):
                lw.forced_align(scores, target, blank)
        else:
            found = lw.forced_align(scores, target, blank)
            assert tuple(collapse(found.path, blank)) == target
            assert found.score == pytest.approx(score)


@pytest.mark.parametrize("seed", range(40))
def test_checkpoints_and_pruning_change_nothing_even_in_ties(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    for name, value in {"_WHOLE": 40, "_CHECKPOINTS": 3, "_NARROW": 4}.items():
        monkeypatch.setattr(forced, name, value)
    scores, target, _ = planted(rng, 200, rng.integers(0, 100), 4, margin=seed % 5)
    scores = scores.round() - 5
    path, score = plain_viterbi(scores, target)
    found = lw.forced_align(scores, target)
    assert (found.path.tolist(), found.score) == (path, score)


@pytest.mark.parametrize("margin", [0, 3, 8])
def test_long_input_equals_the_plain_recursion(margin):
    scores, target, _ = planted(np.random.default_rng(margin), 4000, 1100, 30, margin)
    scores[2000:2300] = scores[:300]  # a stretch that the quick search loses its way in
    assert lw.forced_align(scores, target).path.tolist() == plain_viterbi(scores, target)[0]


def test_a_long_target_with_no_possible_path_is_an_error():
    scores, target, _ = planted(np.random.default_rng(0), 4000, 1100, 30, 8)
    for column in target[0], target[500], target[-1]:
        blocked = np.where(np.arange(30) == column, -np.inf, scores)
        with pytest.raises(lw.LatticeworkError, match="no path"):
            lw.forced_align(blocked, target)


def test_doubled_letters_need_a_frame_each():
    scores = np.log(np.random.default_rng(0).dirichlet(np.ones(5), 8))
    target = [1, 2, 2, 3, 3, 4]
    assert lw.forced_align(scores, target).path.tolist() == [1, 2, 0, 2, 3, 0, 3, 4]
    with pytest.raises(lw.LatticeworkError, match="needs 8 frames, and 7 are available"):
        lw.forced_align(scores[:7], target)


def test_more_cells_than_32_bits_can_count():
    scores, target, path = planted(np.random.default_rng(1), 72_000, 15_000, 32, margin=15)
    lw.forced_align(scores, target)  # compiling would count as memory
    with traced_memory() as memory:
        found = lw.forced_align(scores, target)
    assert np.array_equal(found.path, path)
    assert memory.peak < 20e6


def test_no_frames_and_no_labels():
    found = lw.forced_align(np.zeros((0, 3)), [])
    assert (found.path.tolist(), found.score) == ([], 0)


@pytest.mark.parametrize(
    ("scores", "target", "blank", "cause"),
    [
        (np.full((4, 3), -1.0), [1, 0], 0, "position 1, which is the blank"),
        (np.full((4, 3), -1.0), [3], 0, "not one of the classes"),
        (np.full((4, 3), -1.0), [1], 3, "the blank is 3"),
        (np.full((4, 3), np.nan), [1], 0, "NaN"),
        (np.full((1, 4, 3), -1.0), [1], 0, "one at a time"),
        (np.full((4, 3), -1.0), "ab", 0, "integers"),
    ],
)
def test_bad_input_names_its_cause(scores, target, blank, cause):
    with pytest.raises(lw.LatticeworkError, match=cause):
        lw.forced_align(scores, target, blank)
