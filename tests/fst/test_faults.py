"""Input that other tools hang on, crash on or get wrong."""

import math
import pickle

import numpy as np
import pytest
from fst_helpers import SEEDS, assert_identical, close_to, random_fst

from latticework import LatticeworkError, fst
from latticework._kernels import containers
from latticework.fst import Fst, SymbolTable, relaxation


def rival_cycles(output, score):
    """Ten states. Two cycles read "b c d e", and only what comes after them tells them apart."""
    arcs = [(0, 1, "a", "<eps>"), (0, 5, "a", "<eps>"), (1, 9, "f", "<eps>"), (5, 9, "g", "<eps>")]
    for step, label in enumerate("bcde"):
        arcs.append((1 + step, 1 + (step + 1) % 4, label, "x", -1))
        arcs.append((5 + step, 5 + (step + 1) % 4, label, output, score))
    return Fst.from_arcs(arcs, [9])


@pytest.mark.parametrize("semiring", ["tropical", "log"])
@pytest.mark.parametrize(
    ("output", "score", "cause"),
    [("y", -1, 'between the outputs "x x x .* and "y y y'), ("x", -2, "scores .* apart")],
)
def test_a_transducer_that_cannot_be_determinized_stops_and_explains(output, score, cause, semiring):
    with pytest.raises(
        fst.DeterminizationError, match=f'after the input "a b c d e b ... .*{cause}.*two cycles'
    ):
        fst.determinize(rival_cycles(output, score), semiring)


def test_cycles_that_agree_can_be_determinized():
    assert fst.determinize(rival_cycles("x", -1)).num_states == 6


def nth_from_last(n):
    """The strings whose n-th label from the end is 1. A deterministic acceptor needs 2 ** n states."""
    steps = [(state, state + 1, label, label) for state in range(1, n) for label in (1, 2)]
    return Fst.from_arcs([(0, 0, 1, 1), (0, 0, 2, 2), (0, 1, 1, 1), *steps], [n])


def test_exponential_growth_is_exact_below_the_limit_and_refused_above():
    assert fst.minimize(fst.determinize(nth_from_last(12))).num_states == 2**12
    with pytest.raises(fst.DeterminizationError, match=r"max_states=1,000: .* sets of states"):
        fst.determinize(nth_from_last(60), max_states=1000)


def test_an_epsilon_cycle_that_writes_has_endless_outputs():
    with pytest.raises(
        fst.DeterminizationError, match='after the input "a" it can have written "x" or "x y"'
    ):
        fst.determinize(Fst.from_arcs([(0, 1, "a", "x"), (1, 1, "<eps>", "y", -1)], [1]))


def ring(size, score, label=0):
    """A cycle whose first arc has the score."""
    states = np.arange(size)
    finals = np.where(states == size - 1, 0, -np.inf)
    return Fst.from_arrays(states, (states + 1) % size, label, label, np.where(states, 0, score), finals)


SEARCHES = [fst.shortest_distance, fst.total_weight, fst.push, fst.remove_epsilons, fst.determinize]


@pytest.mark.parametrize("size", [1, 3, 20_000])
def test_a_cycle_with_a_positive_score_is_refused(size):
    for operation in [*SEARCHES, fst.shortest_path]:
        with pytest.raises(fst.DivergenceError, match="positive score"):
            operation(ring(size, 0.01))


@pytest.mark.parametrize(("size", "score"), [(1, 0.01), (3, 0.01), (20_000, 0.1)])
@pytest.mark.parametrize("operation", SEARCHES)
def test_a_divergent_sum_is_refused(operation, size, score):
    with pytest.raises(fst.DivergenceError, match="does not converge"):
        operation(ring(size, score), "log")


def test_cycles_at_the_edge_of_divergence():
    assert fst.total_weight(ring(3, math.log(0.999)), "probability") == pytest.approx(999, rel=1e-4)
    assert fst.total_weight(ring(3, 0)) == 0
    with pytest.raises(fst.DivergenceError):
        fst.total_weight(ring(3, 0), "probability")
    rounded = Fst.from_arcs([(0, 1, 1, 1, 0.1), (1, 2, 1, 1, 0.2), (2, 0, 1, 1, -0.29999998)], [0])
    assert [path.score for path in fst.paths(rounded, 3)] == close_to([0, 0, 0])


def test_a_bad_cycle_off_every_path_does_no_harm():
    a = Fst.from_arcs([(0, 1, 1, 1, -1), (0, 2, 0, 0), (2, 2, 0, 0, 5)], [1])
    assert fst.total_weight(a, "log") == fst.paths(fst.determinize(a))[0].score == -1


def test_minimize_leaves_weights_that_cannot_be_pushed():
    twice = Fst.from_arcs([(0, 1, 1, 1, 0.5), (1, 0, 1, 1, 0.5)], [0, 1])
    assert fst.minimize(twice).arcs.tolist() == [(1, 1, 0.5, 0)]


def test_unsorted_fsts_compose():
    a = Fst.from_arcs([(0, 1, 1, 3, -1), (0, 1, 2, 1, -2), (0, 1, 3, 2, -3)], [1])
    b = Fst.from_arcs([(0, 1, 2, 7), (0, 1, 3, 8), (0, 1, 1, 9)], [1])
    assert fst.paths(fst.compose(a, b)) == [((1,), (8,), -1), ((2,), (9,), -2), ((3,), (7,), -3)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": [2]}, "an arc of state 0 leads to state 2, which does not exist"),
        ({"sources": [5]}, "an arc leaves state 5"),
        ({"sources": [0, 0]}, "one length"),
        ({"targets": [-1]}, "whole number"),
        ({"ilabels": [2**32 + 1]}, "whole number"),
        ({"olabels": [1.5]}, "whole number"),
        ({"scores": [np.nan]}, "the score nan"),
        ({"finals": [0, np.inf]}, "state 1 has the final score inf"),
        ({"start": 2}, "the start state is 2"),
    ],
)
def test_a_malformed_fst_is_refused(change, message):
    columns = {"sources": [0], "targets": [1], "ilabels": 1, "olabels": 1, "scores": 0, "finals": [0, 0]}
    with pytest.raises(LatticeworkError, match=message):
        Fst.from_arrays(**columns | change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: fst.determinize(a, "viterbi"), "choose from tropical, log, probability"),
        (lambda a: fst.determinize(a, "log", keep_best=True), "tropical"),
        (lambda a: fst.minimize(a, tolerance=0), "positive"),
        (lambda a: fst.project(a, "left"), "'input' or 'output'"),
        (lambda a: fst.relabel(a, {1: 2**32 + 1}), "whole number"),
        (lambda a: fst.paths(a), "n best"),
        (lambda a: fst.sort_states(a), "cycle"),
        (lambda a: Fst(a.offsets[::-1], a.arcs, a.finals), "offsets"),
        (lambda a: Fst.from_arcs([(0, 1, "a")], [1]), "an arc is"),
        (lambda a: Fst.from_arcs([(0, 1, 1, 1, -0.5)], [1], semiring="probability"), "negative"),
        (lambda a: Fst.from_arcs([(0, 2_000_000_000, 1, 1)], [0]), "at most 134,217,728 states"),
    ],
)
def test_wrong_arguments_are_named(call, message):
    with pytest.raises(LatticeworkError, match=message):
        call(ring(2, -1, label=1))


def test_too_many_paths_to_list():
    choices = Fst.from_arcs(
        [(state, state + 1, label, label) for state in range(50) for label in (1, 2)], [50]
    )
    assert len({path.input for path in fst.paths(choices, 3000)}) == 3000
    with pytest.raises(LatticeworkError, match="more than 1,000,000 paths"):
        fst.paths(choices)


def test_a_result_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(containers, "MAX_SIZE", 4096)
    with pytest.raises(LatticeworkError, match="limit of 4,096"):
        fst.compose(ring(101, -1, label=1), ring(103, -1, label=1))


def roomy_buffer(dtype, capacity):
    return containers.Buffer(np.empty(capacity, dtype), np.zeros(2, np.int64))


def test_results_do_not_depend_on_when_buffers_grow(monkeypatch):
    def results():
        for seed in SEEDS:
            a, b = random_fst(seed, cyclic=True), fst.concatenate(*map(random_fst, (seed, seed + 7)))
            yield fst.compose(a, fst.invert(a))
            yield fst.remove_epsilons(a, "log")
            yield fst.determinize(b, keep_best=True)
            yield fst.shortest_path(a, 8)

    roomy = list(results())
    monkeypatch.setattr(containers, "_first_capacity", lambda wanted: 1)
    monkeypatch.setattr(relaxation, "new_buffer", roomy_buffer)  # these rely on their first capacity
    for cramped, expected in zip(results(), roomy, strict=True):
        assert_identical(cramped, expected)


def test_long_chains_take_no_recursion_and_no_quadratic_time():
    states = np.arange(200_000)
    finals = np.append(np.full(len(states), -np.inf), 0)
    chain = Fst.from_arrays(states, states + 1, 1, states % 2, -1, finals)
    result = fst.minimize(fst.determinize(fst.union(chain, chain)))
    assert result.num_states == chain.num_states
    assert fst.paths(result) == [((1,) * 200_000, (1,) * 100_000, -200_000)]


def test_every_operation_takes_an_fst_with_no_path():
    for nothing in Fst.from_text(""), Fst.from_arcs([(0, 1, 1, 1)], []):
        unary = [fst.connect, fst.determinize, fst.minimize, fst.remove_epsilons, fst.push, fst.push_labels]
        for operation in [*unary, fst.reverse, fst.invert, fst.sort_states, fst.sort_arcs, fst.shortest_path]:
            assert fst.paths(operation(nothing)) == []
        one = Fst.linear([1])
        assert fst.paths(fst.compose(one, nothing)) == fst.paths(fst.concatenate(one, nothing)) == []
        assert fst.paths(fst.union(nothing, one)) == fst.paths(one)
        assert fst.paths(fst.closure(nothing), 2) == [((), (), 0)]
        assert fst.total_weight(nothing, "probability") == 0


def test_an_fst_is_immutable_even_after_pickling():
    a = Fst.linear("abc")
    copy = pickle.loads(pickle.dumps(a))
    assert_identical(copy, a)
    with pytest.raises(ValueError, match="read-only"):
        copy.arcs["target"][0] = 99


def test_symbol_tables_are_matched_by_name():
    spell = Fst.from_arcs([(0, 1, "1", "one"), (0, 1, "2", "two", -1), (0, 1, "3", "three")], [1])
    french = Fst.from_arcs([(0, 1, "two", "deux"), (0, 1, "one", "un")], [1])
    expected = [(("1",), ("un",), 0), (("2",), ("deux",), -1)]
    assert fst.paths(fst.compose(spell, french)) == expected
    assert fst.paths(fst.invert(fst.compose(fst.invert(french), fst.invert(spell)))) == expected
    assert fst.paths(fst.concatenate(Fst.linear("ab"), Fst.linear("bc")))[0].input == tuple("abbc")


def test_symbol_tables_that_cannot_be_matched_are_refused():
    with pytest.raises(LatticeworkError, match=r"share no symbol: the first writes 'a'.* reads 'A'"):
        fst.compose(Fst.linear("abc"), Fst.linear("ABC"))
    with pytest.raises(LatticeworkError, match="label 7 has no name"):
        fst.union(Fst.linear("b"), Fst.linear([7], SymbolTable(["<eps>", "a"])))


def test_probabilities_go_in_and_come_out():
    arcs = [(0, 1, "a", "a", 0.25), (0, 1, "a", "a", 0.5), (0, 1, "b", "b", 0)]
    a = Fst.from_arcs(arcs, {1: 0.5}, semiring="probability")
    assert fst.total_weight(a, "probability") == pytest.approx(0.375)
    assert [path.probability for path in fst.paths(fst.determinize(a, "probability"))] == pytest.approx(
        [0.375]
    )


def test_an_fst_whose_arcs_lead_backwards_needs_more_than_sweeps():
    """A chain whose states are numbered from the end, with a dead end."""
    states = np.arange(1, 50)
    finals = np.where(np.arange(51) == 0, 0, -np.inf)
    chain = Fst.from_arrays([*states, 49], [*(states - 1), 50], 1, [7] + [0] * 49, -1, finals, 49)
    assert fst.connect(chain).num_states == 50
    assert fst.shortest_distance(chain, reverse=True).tolist() == [*range(0, -50, -1), -np.inf]
    assert fst.push_labels(chain).arcs["olabel"].tolist() == [0] * 48 + [7]
    assert fst.minimize(fst.union(chain, chain)).num_states == 51
