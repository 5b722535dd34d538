"""Every operation on seeded random FSTs, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from fst_helpers import (
    SEEDS,
    SEMIRINGS,
    add,
    all_paths,
    assert_equivalent,
    assert_same_paths,
    close_to,
    combine,
    random_fst,
    relation,
    score_matrix,
    star,
)

from latticework import fst

semirings = pytest.mark.parametrize("semiring", SEMIRINGS)
shapes = pytest.mark.parametrize("cyclic", [False, True], ids=["acyclic", "cyclic"])


def pairs():
    return ((random_fst(seed), random_fst(seed + 10**6)) for seed in SEEDS)


def test_the_two_oracles_agree():
    for seed in SEEDS:
        a = random_fst(seed)
        assert relation(a, "log", 6) == close_to(combine(all_paths(a), "log"))


def test_compose_gives_each_pair_of_paths_once():
    for a, b in pairs():
        expected = [(x, z, s + t) for x, y, s in all_paths(a) for w, z, t in all_paths(b) if y == w]
        assert_same_paths(all_paths(fst.compose(a, b)), expected)


@semirings
def test_compose_with_a_cyclic_fst(semiring):
    for seed in SEEDS:
        a, b = fst.project(random_fst(seed, cyclic=True)), random_fst(seed + 10**6, cyclic=True)
        reads = relation(a, semiring)
        expected = {(x, y): s + reads[x, x] for (x, y), s in relation(b, semiring).items() if (x, x) in reads}
        assert relation(fst.compose(a, b), semiring) == close_to(expected)


def test_union_and_concatenation():
    for a, b in pairs():
        assert_same_paths(all_paths(fst.union(a, b, a)), 2 * all_paths(a) + all_paths(b))
        expected = [(x + w, y + z, s + t) for x, y, s in all_paths(a) for w, z, t in all_paths(b)]
        assert_same_paths(all_paths(fst.concatenate(a, b)), expected)


@semirings
def test_closure(semiring):
    for seed in SEEDS[:50]:
        a = random_fst(seed, cyclic=True, epsilons=False)
        a = replace(a, finals=np.where(np.arange(a.num_states) == a.start, -np.inf, a.finals))
        powers = [fst.concatenate(*[a] * count) for count in (1, 2, 3)]
        assert_equivalent(fst.closure(a, at_least_once=True), fst.union(*powers), semiring)
        assert_equivalent(fst.closure(a), fst.union(fst.Fst.linear([]), *powers), semiring)


def test_operations_on_labels_and_direction():
    for seed in SEEDS:
        a = random_fst(seed)
        paths = all_paths(a)
        assert_same_paths(all_paths(fst.invert(a)), [(y, x, s) for x, y, s in paths])
        assert_same_paths(all_paths(fst.project(a)), [(x, x, s) for x, _, s in paths])
        assert_same_paths(all_paths(fst.project(a, "output")), [(y, y, s) for _, y, s in paths])
        assert_same_paths(all_paths(fst.reverse(a)), [(x[::-1], y[::-1], s) for x, y, s in paths])
        changed = [(x, (1,) * y.count(2), s) for x, y, s in paths]
        assert_same_paths(all_paths(fst.relabel(a, {2: 1, 1: 0}, "output")), changed)


def test_sorting_keeps_the_paths():
    for seed in SEEDS:
        a = random_fst(seed, labels=5)
        by_state, by_output = fst.sort_states(a), fst.sort_arcs(a, "output")
        assert (by_state.sources < by_state.arcs["target"]).all()
        assert (np.diff(10 * by_output.sources + by_output.arcs["olabel"]) >= 0).all()
        assert_same_paths(all_paths(by_state), all_paths(a))
        assert_same_paths(all_paths(by_output), all_paths(a))


@shapes
def test_connect_keeps_exactly_the_useful_states(cyclic):
    for seed in SEEDS:
        a = random_fst(seed, cyclic)
        walks = star(score_matrix(a, "tropical"), "tropical")
        assert fst.connect(a).num_states == np.isfinite(walks[a.start] + (walks + a.finals).max(1)).sum()
        assert_equivalent(fst.connect(a), a, "log")


@shapes
@semirings
def test_shortest_distance(semiring, cyclic):
    for seed in SEEDS:
        a = random_fst(seed, cyclic)
        walks = star(score_matrix(a, semiring), semiring)
        backward = add(semiring).reduce(walks + a.finals, axis=1)
        shown = np.exp if semiring == "probability" else np.array
        np.testing.assert_allclose(fst.shortest_distance(a, semiring), shown(walks[a.start]), atol=1e-5)
        np.testing.assert_allclose(
            fst.shortest_distance(a, semiring, reverse=True), shown(backward), atol=1e-5
        )
        assert fst.total_weight(a, semiring) == close_to(shown(backward[a.start]).item())


@shapes
@semirings
def test_remove_epsilons(semiring, cyclic):
    for seed in SEEDS:
        a = random_fst(seed, cyclic, labels=1 + seed % 2)
        result = fst.remove_epsilons(a, semiring)
        assert (result.arcs["ilabel"] | result.arcs["olabel"]).all()
        assert_equivalent(result, a, semiring)


@shapes
@semirings
def test_push(semiring, cyclic):
    for seed in SEEDS:
        a = fst.connect(random_fst(seed, cyclic))
        early, late = fst.push(a, semiring), fst.push(a, semiring, toward="end")
        assert_equivalent(early, a, semiring, 2)
        assert_equivalent(late, a, semiring, 2)
        leaving = add(semiring).reduce(np.c_[score_matrix(early, semiring), early.finals], axis=1)
        assert np.allclose(leaving[np.arange(early.num_states) != early.start], 0, atol=1e-4)
        entering = add(semiring).reduce(score_matrix(late, semiring), axis=0, initial=-np.inf)
        assert np.allclose(entering[np.arange(late.num_states) != late.start], 0, atol=1e-4)


@shapes
def test_push_labels(cyclic):
    moved = 0
    for seed in SEEDS:
        a = fst.connect(random_fst(seed, cyclic, labels=1 + seed % 2))
        result = fst.push_labels(a)
        assert_equivalent(result, a, "log", 4)
        moved += not np.array_equal(result.arcs, a.arcs)
    assert moved


def is_sequential(result):
    """Deterministic, and an epsilon is only read to write: in a chain, or on the way to the end."""
    silent = result.arcs[result.arcs["ilabel"] == 0]
    return fst.is_deterministic(result) and silent["olabel"].all()


@semirings
def test_determinize_acyclic_transducers_or_refuse_those_with_two_outputs(semiring):
    for seed in [*SEEDS, *range(10**6, 10**6 + 500)]:
        a = random_fst(seed, labels=2 + seed % 3)
        expected = combine(all_paths(a), semiring)
        if len({read for read, _ in expected}) < len(expected):
            with pytest.raises(fst.DeterminizationError, match="nothing that follows tells them apart"):
                fst.determinize(a, semiring)
        else:
            result = fst.determinize(a, semiring)
            assert is_sequential(result)
            assert_same_paths(all_paths(result), [(*strings, score) for strings, score in expected.items()])


def test_determinize_can_keep_the_best_output():
    for seed in SEEDS:
        a = random_fst(seed)
        result = all_paths(fst.determinize(a, keep_best=True))
        best = combine(all_paths(fst.project(a)), "tropical")
        assert_same_paths([(x, x, s) for x, _, s in result], [(*strings, s) for strings, s in best.items()])
        scores = combine(all_paths(a), "tropical")
        assert [scores[x, y] for x, y, _ in result] == close_to([score for _, _, score in result])


@semirings
def test_determinize_cyclic_fsts(semiring):
    done = 0
    for seed in SEEDS:
        a = random_fst(seed, cyclic=True, acceptor=seed % 3 > 0, labels=3)
        try:
            result = fst.determinize(a, semiring, max_states=60)
        except fst.DeterminizationError:
            continue
        done += 1
        assert is_sequential(result)
        assert_equivalent(result, a, semiring)
    assert done > len(SEEDS) / 2


@shapes
@semirings
@pytest.mark.parametrize("push", [True, False])
def test_minimize_any_fst(semiring, cyclic, push):
    for seed in SEEDS[::2]:
        a = random_fst(seed // 2, cyclic)
        twice = fst.union(a, a)
        result = fst.minimize(twice, semiring, push=push)
        assert result.num_states <= a.num_states + 1
        assert_equivalent(result, twice, "log")


@semirings
def test_a_minimized_acceptor_has_one_state_for_each_future(semiring):
    for a, b in pairs():
        words = fst.project(fst.concatenate(a, b))
        futures = {}
        for (string, _), score in sorted(combine(all_paths(words), semiring).items()):
            for cut in range(len(string) + 1):
                futures.setdefault(string[:cut], []).append((string[cut:], score))
        shapes = []
        for future in futures.values():
            shape = {string: score - future[0][1] for string, score in future}
            if pytest.approx(shape, abs=1e-5) not in shapes:
                shapes.append(shape)
        result = fst.minimize(fst.determinize(words, semiring, tolerance=1e-6), semiring)
        assert result.num_states == len(shapes)


def test_all_paths_come_best_first():
    for seed in SEEDS:
        a = random_fst(seed)
        listed = fst.paths(a)
        assert_same_paths(listed, all_paths(a))
        assert [path.score for path in listed] == close_to(sorted((s for *_, s in listed), reverse=True))


@pytest.mark.parametrize("n", [1, 2, 10])
def test_the_n_best_paths_of_cyclic_fsts(n):
    for seed in SEEDS:
        a, floor = random_fst(seed, cyclic=True), -9.25
        expected = sorted((score for *_, score in all_paths(a, floor)), reverse=True)[:n]
        listed = fst.paths(a, n)
        assert [path.score for path in listed if path.score > floor] == close_to(expected)
        assert_same_paths(all_paths(fst.shortest_path(a, n)), listed)
