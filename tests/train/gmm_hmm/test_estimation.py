"""GMMs, the aligner, trees and transforms, against plain NumPy and enumeration."""

import itertools

import numpy as np
import pytest

from latticework.models.gmm_hmm.aligner import GRAPH_WEIGHT, Aligner
from latticework.models.gmm_hmm.fmllr import MapStatistics
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.projection import DIMS, WINDOW
from latticework.phones.phone_set import NOISE, SILENCE, STATES, PhoneSet, Transitions
from latticework.phones.pronouncer import UNKNOWN, Variant
from latticework.phones.utterance import utterance_graph
from latticework.train.gmm_hmm.lda import Scatter
from latticework.train.gmm_hmm.mixtures import COUNT, Statistics, estimate, split
from latticework.train.gmm_hmm.trainer import path_occupancy
from latticework.train.gmm_hmm.tying import grow_tree


def random_gmm(random, sizes, spread=0.3):
    first = np.cumsum([0, *sizes], dtype=np.int32)
    weights = np.concatenate([random.dirichlet(np.ones(size)) for size in sizes])
    shape = (first[-1], DIMS)
    parameters = weights, random.normal(0, spread, shape), random.uniform(0.8, 1.2, shape)
    return Gmm(first, *(each.astype(np.float32) for each in parameters))


def frames_of(random, count):
    return random.normal(size=(count, DIMS)).astype(np.float32)


def gaussian_scores(gmm, features):
    distances = (features[:, None].astype(float) - gmm.means) ** 2 / gmm.variances
    return np.log(gmm.weights) - (distances + np.log(2 * np.pi * gmm.variances)).sum(axis=2) / 2


def gathered(gmm, features, pdfs):
    statistics = Statistics.empty(gmm)
    statistics.gather(gmm, path_occupancy(np.array(pdfs, np.int32)), features, features)
    return statistics


@pytest.mark.parametrize("frames", [1, 32, 45])
def test_scores_and_moments_follow_the_formula(frames):
    random = np.random.default_rng(frames)
    gmm, features = random_gmm(random, [1, 3, 16, 17, 40]), frames_of(random, frames)
    each = gaussian_scores(gmm, features)
    expected = np.logaddexp.reduceat(each, gmm.first[:-1], axis=1)
    np.testing.assert_allclose(gmm.scores(features), expected, atol=1e-3)

    pdfs = random.integers(5, size=frames, dtype=np.int32)
    own = expected[range(frames), pdfs]
    shares = np.exp(each - own[:, None]) * (gmm.pdfs == pdfs[:, None])
    scores, best = gmm.follow(features, pdfs)
    np.testing.assert_allclose(scores, own, atol=1e-3)
    assert (best == shares.argmax(axis=1)).all()
    moments = (shares * (shares > 0.01)).T @ np.column_stack([features, features**2, np.ones(frames)])
    np.testing.assert_allclose(gathered(gmm, features, pdfs).moments, moments, atol=1e-3)


def test_statistics_of_shards_add_up_to_those_of_the_whole():
    random = np.random.default_rng(0)
    gmm, features, pdfs = random_gmm(random, [2, 3]), frames_of(random, 40), [0, 0, 1, 1] * 10
    whole = gathered(gmm, features, pdfs)
    parts = gathered(gmm, features[:12], pdfs[:12]) + gathered(gmm, features[12:], pdfs[12:])
    np.testing.assert_allclose(parts.moments, whole.moments)
    assert (parts.score, list(parts.visits)) == (pytest.approx(whole.score), [10, 10])


def test_splitting_and_reestimating_finds_two_clusters():
    random = np.random.default_rng(1)
    features = frames_of(random, 2000) + np.float32(2) * (np.arange(2000) % 4 == 0)[:, None]
    gmm = split(
        estimate(np.array([0]), gathered(Gmm.flat(1), features, [0] * 2000).moments),
        np.array([2e3]),
        2,
        random,
    )
    for _ in range(12):
        gmm = estimate(gmm.pdfs, gathered(gmm, features, [0] * 2000).moments)
    order = gmm.weights.argsort()
    np.testing.assert_allclose(gmm.weights[order], [0.25, 0.75], atol=0.01)
    np.testing.assert_allclose(gmm.means[order].mean(axis=1), [2, 0], atol=0.05)


def test_an_unseen_state_a_constant_feature_and_digital_silence_give_a_sound_model():
    features = frames_of(np.random.default_rng(2), 400)
    features[:, 5], features[200:] = 7, -30
    flat = Gmm.flat(3)
    statistics = gathered(flat, features, [0] * 200 + [2] * 200)
    gmm = estimate(flat.pdfs, statistics.moments)
    assert statistics.moments[1, COUNT] == 0
    assert gmm.is_sound(3)
    assert gmm.variances.min() >= 1e-3
    assert np.isfinite(gmm.scores(features)).all()
    stay, leave = statistics.transitions(flat)
    np.testing.assert_allclose(np.exp(stay) + np.exp(leave), 1, atol=1e-6)
    assert min(stay.min(), leave.min()) >= np.log(0.0099)


def phone_sequences(words, pause):
    """Each way to say the words, with its log-probability."""
    for variants in itertools.product(*(ways or UNKNOWN for ways in words)):
        for pauses in itertools.product([False, True], repeat=len(words) + 1):
            phones = [SILENCE] * pauses[0]
            for variant, after in zip(variants, pauses[1:], strict=True):
                phones += [*variant.phones, *[SILENCE] * after]
            yield (
                phones,
                sum(each.score for each in variants) + np.log(np.where(pauses, pause, 1 - pause)).sum(),
            )


@pytest.mark.parametrize("seed", range(6))
def test_the_aligner_agrees_with_enumeration(seed):
    random, frames, count = np.random.default_rng(seed), 12, 20
    words = [[Variant((2,)), Variant((3, 4), -0.02)], [[Variant((5,)), Variant((2,), -0.05)], []][seed % 2]]
    table = random.integers(count, size=(6, 6, 6, STATES), dtype=np.int32)  # a column for any context
    gmm, features = random_gmm(random, [2] * count), frames_of(random, frames)
    transitions, emissions = Transitions.of(random.uniform(0.2, 0.8, count)), gmm.scores(features)

    paths, scores = [], []
    for phones, prior in phone_sequences(words, 0.45):
        states = table[[SILENCE, *phones[:-1]], phones, [*phones[1:], SILENCE]].ravel()
        for cuts in itertools.combinations(range(1, frames), len(states) - 1):
            lengths = np.diff([0, *cuts, frames])
            paths.append(states.repeat(lengths))
            moves = transitions.leave[states].sum() + transitions.stay[states] @ (lengths - 1)
            scores.append(GRAPH_WEIGHT * prior + moves + emissions[range(frames), paths[-1]].sum(dtype=float))
    expected = np.zeros((frames, count))
    for path, weight in zip(paths, np.exp(scores - np.logaddexp.reduce(scores)), strict=True):
        expected[range(frames), path] += weight

    graph = utterance_graph(words, 0.45)
    aligner = Aligner(graph, table[tuple(graph.contexts.T)], transitions, gmm, features)
    assert list(aligner.best_path([np.inf]).pdfs) == list(paths[np.argmax(scores)])
    occupancy, found = aligner.occupancy([np.inf]), np.zeros((frames, count))
    np.add.at(found, (occupancy.frames, occupancy.pdfs), occupancy.weights)
    np.testing.assert_allclose(found, expected, atol=5e-3)
    assert aligner._replace(features=features[:5]).best_path() is None


def test_the_tree_finds_the_context_that_matters_and_no_other():
    random, phones = np.random.default_rng(3), PhoneSet(["a", "m", "n", "t"])
    a, m, n, t = (phones.of_word([name])[0] for name in phones.bases)
    contexts = np.array(list(itertools.product([a, m, n, t, SILENCE], repeat=3)), np.int32)
    frames = random.normal(size=(len(contexts), STATES, 60, DIMS))
    frames += 3 * np.isin(contexts[:, 1], (m, n))[:, None, None, None]
    frames[np.isin(contexts[:, 1], (a, SILENCE)) & np.isin(contexts[:, 2], (m, n)), 2] += 1  # nasalised
    moments = np.concatenate([frames, frames**2, np.ones_like(frames[..., :1])], axis=3).sum(axis=2)
    tree = grow_tree(phones, contexts, moments, 100)
    assert tree.is_sound(len(phones))
    assert tree.num_pdfs == 6 * STATES + 1
    before_m, before_n, before_t = tree.pdfs(t, a, [m, n, t])
    assert list(before_m) == list(before_n)
    assert list(before_m == before_t) == [True, True, False]
    assert tree.pdfs(a, [SILENCE, NOISE], m).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (phones.family[tree.owners()[before_m, 0]] == phones.family[a]).all()


def drawn(random, gmm, count):
    gaussians = random.integers(len(gmm.weights), size=count)
    return gmm.means[gaussians] + frames_of(random, count) * gmm.variances[gaussians] ** 0.5, gaussians


def test_fmllr_undoes_a_distortion_and_its_prior_changes_nothing():
    random = np.random.default_rng(4)
    gmm = random_gmm(random, [1] * 200, spread=2)
    features, gaussians = drawn(random, gmm, 10_000)
    distorted = (features @ (np.eye(DIMS) + random.normal(0, 0.05, (DIMS, DIMS))) + 1).astype(np.float32)
    transform = MapStatistics.of_frames(gmm, distorted, gaussians).best_map()
    assert (distorted @ transform[:, :-1].T + transform[:, -1] - features).std() < 0.1
    prior = MapStatistics.expected(gmm, np.ones(200))
    np.testing.assert_allclose(prior.best_map(), np.eye(DIMS, DIMS + 1), atol=1e-3)


def test_mllt_decorrelates_the_residuals():
    random = np.random.default_rng(5)
    mixing = np.eye(DIMS) + random.normal(0, 0.1, (DIMS, DIMS))
    residuals = (frames_of(random, 3000) @ mixing).astype(np.float32)
    turn = MapStatistics.of_residuals(Gmm.flat(1), residuals, np.zeros(3000, int)).best_map()
    np.testing.assert_allclose(np.cov(turn @ residuals.T), np.eye(DIMS), atol=0.02)


def test_lda_puts_the_telling_direction_first_even_beside_a_constant():
    random, pdfs = np.random.default_rng(6), np.arange(6000) % 3
    windows = random.normal(size=(6000, WINDOW))
    windows[:, 0], windows[:, 1], windows[:, 9] = 4, 30 * windows[:, 1], windows[:, 9] + 5 * pdfs
    scatter = Scatter.empty(4)
    scatter.gather(windows, pdfs)
    scatter.gather(windows[:0], pdfs[:0])
    assert abs(np.corrcoef(windows @ scatter.projection()[0], windows[:, 9])[0, 1]) > 0.99
