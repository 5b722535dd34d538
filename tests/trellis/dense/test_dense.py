"""Viterbi, forward-backward and Baum-Welch for any HMM, against enumeration and hmmlearn."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latticework.errors import LatticeworkError
from latticework.trellis.dense import checked_trellis
from latticework.trellis.dense.baum_welch import Categorical, Gaussian, baum_welch
from latticework.trellis.dense.forward_backward import Chain, LogSums, forward_backward
from latticework.trellis.dense.viterbi import viterbi


def random_hmm(rng, states, frames, spread=3.0, holes=0.0):
    arrays = [rng.normal(0, spread, shape) for shape in (states, (states, states), (frames, states))]
    for array in arrays:
        array[rng.random(array.shape) < holes] = -np.inf
    return arrays


def all_paths(start, transitions, emissions):
    frames, states = emissions.shape
    paths = np.array(list(product(range(states), repeat=frames)))
    steps = transitions[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, start[paths[:, 0]] + steps + emissions[np.arange(frames), paths].sum(axis=1)


def full_scan(start, transitions, emissions):
    delta, psi = start + emissions[0], []
    for frame in emissions[1:]:
        offers = delta[:, None] + transitions
        psi.append(offers.argmax(axis=0))
        delta = offers.max(axis=0) + frame
    path = [delta.argmax()]
    for winners in reversed(psi):
        path.append(winners[path[-1]])
    return path[::-1], delta.max()


@pytest.mark.parametrize("spread", [2.0, 900.0])
def test_everything_agrees_with_enumeration(spread):
    rng, impossible = np.random.default_rng(0), 0
    for _ in range(150):
        hmm = random_hmm(rng, rng.integers(1, 5), rng.integers(1, 6), spread, rng.choice([0, 0.3]))
        paths, scores = all_paths(*hmm)
        if scores.max() == -np.inf:
            impossible += 1
            for search in viterbi, forward_backward:
                with pytest.raises(LatticeworkError, match="no state is possible"):
                    search(*hmm)
            continue
        best, total = viterbi(*hmm), np.logaddexp.reduce(scores)
        assert best.path.tolist() == paths[scores.argmax()].tolist()
        assert best.score == pytest.approx(scores.max())
        shares, posteriors, counts = np.exp(scores - total), np.zeros_like(hmm[2]), np.zeros_like(hmm[1])
        np.add.at(posteriors, (np.arange(paths.shape[1]), paths), shares[:, None])
        np.add.at(counts, (paths[:, :-1], paths[:, 1:]), shares[:, None])
        result = forward_backward(*hmm)
        assert result.score == pytest.approx(total)
        assert_allclose(result.posteriors, posteriors, atol=1e-9)
        assert_allclose(
            Chain(hmm[1]).sums(checked_trellis(*hmm), np.arange(len(hmm[2])) == 0).transition_counts(),
            counts,
            atol=1e-9,
        )
    assert 0 < impossible < 75


@pytest.mark.parametrize("states", [1, 5, 16, 17, 40])
@pytest.mark.parametrize("spread", [1.0, 400.0])
def test_scaled_sums_agree_with_those_in_logs(states, spread):
    start, transitions, emissions = random_hmm(np.random.default_rng(states), states, 200, spread=10.0)
    trellis, chain = checked_trellis(start, transitions, spread * emissions), Chain(transitions)
    firsts = np.isin(np.arange(200), [0, 50, 51, 199])
    quick, exact = chain.sums(trellis, firsts), LogSums(trellis, firsts, chain)
    assert not isinstance(quick, LogSums)
    assert quick.score == pytest.approx(exact.score, rel=1e-12)
    assert_allclose(quick.posteriors, exact.posteriors, atol=1e-8)
    assert_allclose(quick.transition_counts(), exact.transition_counts(), atol=1e-6)


@pytest.mark.parametrize("kind", ["dense", "sparse", "sticky", "chain", "ties"])
@pytest.mark.parametrize("states", [1, 2, 3, 4, 7, 16, 17, 90])
def test_skipping_predecessors_changes_nothing(kind, states):
    for seed in range(5):
        start, transitions, emissions = random_hmm(np.random.default_rng(seed), states, 60)
        steps = np.arange(states) - np.arange(states)[:, None]
        if kind == "sparse":
            transitions[(transitions < 3) & (steps != 0)] = -np.inf
        elif kind == "sticky":
            transitions[steps == 0] += 15
        elif kind == "chain":
            start[1:], transitions[(steps < 0) | (steps > 2)] = -np.inf, -np.inf
        elif kind == "ties":
            start, transitions, emissions = (np.round(each / 4) for each in (start, transitions, emissions))
        best, (path, score) = viterbi(start, transitions, emissions), full_scan(start, transitions, emissions)
        assert (best.path.tolist(), best.score) == (path, score)


@pytest.mark.parametrize("states", [3, 40])
@pytest.mark.parametrize("frame", [0, 4, 9])
def test_the_frame_where_all_paths_end_is_named(states, frame):
    hmm = random_hmm(np.random.default_rng(0), states, 10)
    hmm[2][frame] = -np.inf
    for search in viterbi, forward_backward:
        with pytest.raises(LatticeworkError, match=f"at frame {frame}"):
            search(*hmm)


def test_no_frames():
    hmm = random_hmm(np.random.default_rng(0), 3, 0)
    assert (viterbi(*hmm).path.shape, viterbi(*hmm).score) == ((0,), 0)
    assert forward_backward(*hmm).posteriors.shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.5, 0.5], [[0.9, 0.1], [0, 1]], np.zeros((4, 2))), "pass their natural log"),
        (([0, 0], np.zeros((2, 2)), np.zeros((2, 4))), "transpose"),
        (([0, 0], np.zeros((2, 3)), np.zeros((4, 2))), "log_transitions has shape"),
        (([], np.zeros((0, 0)), np.zeros((4, 0))), "log_start has shape"),
        (([0, 0], np.zeros((2, 2)), [[0, np.nan]]), "log_emissions holds NaN"),
        (([0, np.inf], np.zeros((2, 2)), [[0, 0]]), "log_start holds NaN or"),
        (([0, 0], [[0, 0], [0]], [[0, 0]]), "not an array"),
    ],
)
def test_bad_arrays_are_explained(arguments, message):
    for search in viterbi, forward_backward:
        with pytest.raises(LatticeworkError, match=message):
            search(*arguments)


@pytest.mark.parametrize("kind", ["categorical", "gaussian"])
@pytest.mark.parametrize("batch_cells", [100, 10_000])
def test_baum_welch_takes_the_steps_of_hmmlearn(kind, batch_cells, monkeypatch):
    monkeypatch.setattr("latticework.trellis.dense.baum_welch._BATCH_CELLS", batch_cells)
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng, lengths = np.random.default_rng(1), [40, 1, 75]
    start, transitions = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), 3)
    options = {"n_components": 3, "n_iter": 5, "tol": -np.inf, "init_params": ""}
    if kind == "categorical":
        peer, observations = hmm.CategoricalHMM(**options), rng.integers(0, 5, sum(lengths))
        peer.emissionprob_ = rng.dirichlet(np.ones(5), 3)
        emitter = Categorical(np.log(peer.emissionprob_))
    else:
        peer, observations = hmm.GaussianHMM(covars_prior=0, **options), rng.normal(size=(sum(lengths), 2))
        peer.means_, peer.covars_ = rng.normal(size=(3, 2)), np.ones((3, 2))
        emitter = Gaussian(peer.means_, np.ones((3, 2)))
    peer.startprob_, peer.transmat_ = start, transitions
    columns = observations.reshape(len(observations), -1)
    arrays = np.log(start), np.log(transitions), emitter.scores(observations)
    assert viterbi(*arrays).score == pytest.approx(peer.decode(columns)[0])
    assert_allclose(forward_backward(*arrays).posteriors, peer.predict_proba(columns), atol=1e-10)

    fit = baum_welch(*arrays[:2], emitter, np.split(observations, np.cumsum(lengths)[:-1]), iterations=5)
    peer.fit(columns, lengths)
    assert_allclose(fit.scores, list(peer.monitor_.history))
    assert_allclose(np.exp(fit.log_start), peer.startprob_, atol=1e-9)
    assert_allclose(np.exp(fit.log_transitions), peer.transmat_, atol=1e-9)
    assert_allclose(fit.emitter.scores(observations), peer._compute_log_likelihood(columns), atol=1e-7)


def test_baum_welch_survives_an_unused_state_and_a_constant_feature():
    rng = np.random.default_rng(2)
    levels = np.repeat(rng.permutation(20) % 2, 10) * 6 + rng.normal(size=200)
    observations = np.column_stack([levels + 1e7, np.full(200, 0.3)])
    emitter = Gaussian([[1e7 + 1, 0], [1e7 + 4, 1], [1e7 + 900, 0]], np.ones((3, 2)))
    fit = baum_welch(np.log([1 / 3] * 3), np.log(np.full((3, 3), 1 / 3)), emitter, [observations, []])
    assert len(fit.scores) < 30
    assert (np.diff(fit.scores) > -1e-6).all()
    assert_allclose(fit.emitter.means[:, 0] - 1e7, [0, 6, 900], atol=0.3)
    assert_allclose(fit.emitter.variances, [[1, 1e-3], [1, 1e-3], [1, 1]], rtol=0.3)
    assert_allclose(np.exp(fit.log_transitions).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("sequences", "message"), [([0, 1], "in a list"), ([[]], "no observations"), ([[0, 2]], "from 0 to 1")]
)
def test_bad_sequences_are_explained(sequences, message):
    with pytest.raises(LatticeworkError, match=message):
        baum_welch([0.0], [[0.0]], Categorical(np.log([[0.5, 0.5]])), sequences)


@pytest.mark.parametrize("far", [3e3, 1e9])
@pytest.mark.parametrize("widening", [1, 9])
def test_narrow_states_stay_apart_beside_a_distant_one(far, widening):
    rng = np.random.default_rng(1)
    means, deviations = np.array([[0.0], [0.2], [far]]), np.array([[0.01], [0.02], [far / 50]])
    states = np.repeat(rng.integers(0, 3, 50), 12)
    observations = rng.normal(means[states], deviations[states])
    emitter = Gaussian(means, widening * deviations**2)
    fit = baum_welch(np.zeros(3), np.log(np.eye(3) * 20 + 1), emitter, [observations])
    assert (np.diff(fit.scores) > -1e-6).all()
    right = [observations[states == state].var() for state in range(3)]
    assert fit.emitter.variances.ravel() == pytest.approx(right, rel=1e-3)


def test_a_state_that_emits_one_value_keeps_a_variance():
    observations = np.r_[np.zeros(50), np.random.default_rng(0).normal(9, 2, 50)][:, None]
    fit = baum_welch(np.zeros(2), np.zeros((2, 2)), Gaussian([[1], [8]], [[1], [1]]), [observations])
    assert (np.diff(fit.scores) > -1e-6).all()
    assert 0 < fit.emitter.variances[0, 0] < 0.01
    assert fit.emitter.variances[1, 0] == pytest.approx(observations[50:].var(), rel=1e-3)


def test_counts_fit_as_their_shares_do():
    symbols = np.repeat(np.random.default_rng(0).integers(0, 2, 30), 9)
    counts, emitter = np.array([[70, 30], [2, 3]]), Categorical(np.log([[0.55, 0.45], [0.4, 0.6]]))
    shares = baum_welch(np.log([0.5, 0.5]), np.log(counts / counts.sum(1)[:, None]), emitter, [symbols])
    assert len(shares.scores) > 4
    assert baum_welch([9, 9], np.log(counts), emitter, [symbols]).scores == pytest.approx(shares.scores)


def test_a_sequence_with_no_path_is_named():
    emitter = Categorical([[0, -np.inf]])
    with pytest.raises(LatticeworkError, match=r"sequences\[2\]: no path .* frame 1"):
        baum_welch([0.0], [[0.0]], emitter, [[0, 0], [], [0, 1, 0], [1]])
