"""`viterbi` and `forward_backward` beside hmmlearn's C++ routines, called with no wrapper around them."""

import numpy as np
from common import best_time, report
from hmmlearn import _hmmc

from latticework.trellis.dense.forward_backward import forward_backward
from latticework.trellis.dense.viterbi import viterbi


def random_hmm(states, deviation=3.0, stay=0.0, frames=1000):
    rng = np.random.default_rng(states)
    transitions = (1 - stay) * rng.dirichlet(np.ones(states), states) + stay * np.eye(states)
    return rng.dirichlet(np.ones(states)), transitions, rng.normal(0, deviation, (frames, states))


def scaled_posteriors(start, transitions, emissions):
    """The quicker of hmmlearn's two ways, which underflows on scores far apart."""
    likelihoods = np.exp(emissions)
    _, alpha, scales = _hmmc.forward_scaling(start, transitions, likelihoods)
    posteriors = alpha * _hmmc.backward_scaling(start, transitions, likelihoods, scales)
    return posteriors / posteriors.sum(axis=1, keepdims=True)


def compare_viterbi(states, times, note="", **shape):
    start, transitions, emissions = random_hmm(states, **shape)
    logs, repeats = (np.log(start), np.log(transitions), emissions), max(1, 1000 // states)
    ours, best = best_time(lambda: viterbi(*logs), repeats + 2)
    peer, (score, _) = best_time(lambda: _hmmc.viterbi(start, transitions, emissions), repeats)
    figure = f"{1000 * ours:.3f} ms, hmmlearn {1000 * peer:.3f} ms, {peer / ours:.1f}x"
    figure += f", scores {abs(best.score - score):.0e} apart"
    met = peer / ours >= times and abs(best.score - score) <= 0.05
    report(f"Viterbi, {states} states{note}", figure, f"{times}x, within 0.05", met)


def compare_forward_backward(states):
    start, transitions, emissions = random_hmm(states)
    logs, repeats = (np.log(start), np.log(transitions), emissions), max(3, 1000 // states)

    def in_logs():  # its default
        return _hmmc.forward_log(start, transitions, emissions), _hmmc.backward_log(
            start, transitions, emissions
        )

    ours, result = best_time(lambda: forward_backward(*logs), repeats)
    (quick, posteriors), (default, _) = (
        best_time(lambda: scaled_posteriors(start, transitions, emissions), repeats),
        best_time(in_logs, 1 + repeats // 10),
    )
    figure = f"{1000 * ours:.3f} ms, hmmlearn {1000 * default:.3f} ms in logs, {1000 * quick:.3f} ms scaled"
    met = ours <= quick and np.allclose(result.posteriors, posteriors)
    report(f"Forward-backward, {states} states", figure, "1x, equal", met)


if __name__ == "__main__":
    for states in 2, 3, 4, 5, 8, 10, 20, 50, 300:
        compare_viterbi(states, 1)
    compare_viterbi(500, 1, ", flat scores", deviation=0.1)
    compare_viterbi(500, 1, ", sticky", stay=0.99)
    for states in 2, 5, 10, 20, 300:
        compare_forward_backward(states)
    compare_viterbi(3000, 20)
