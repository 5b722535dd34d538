import itertools

import numpy as np
import pytest

from latticework.models.phone_hmm import trellis
from latticework.models.phone_hmm.spectra import snapped, spectra_of
from latticework.models.phone_hmm.trellis import STATES, pdfs_of, place, spans_of


@pytest.mark.parametrize("seed", range(3))
def test_edges_are_the_means_over_all_paths(seed):
    count, rough = 9, np.array([[1.5, 7.0]])
    scores = np.random.default_rng(seed).normal(0, 1, (count, 1 + 2 * STATES))
    weights, edges = [], []
    for start, joint, end in itertools.combinations(range(count + 1), 3):
        for first, second in itertools.product(range(joint - start - 1), range(end - joint - 1)):
            lengths = [start, 1, first, joint - start - 2 - first, 1, 1, second, end - joint - 2 - second, 1]
            pdfs = np.repeat([0, 5, 6, 7, 8, 1, 2, 3, 4, 0], [*lengths, count - end])
            pull = trellis._PULL * np.abs([start, end] - rough).sum()
            weights.append(np.exp(scores[range(count), pdfs].sum() - pull))
            edges.append([start, joint, end])
    [placed] = place(scores, [[[1, 0]]], rough)
    assert placed.edges == pytest.approx(np.average(edges, axis=0, weights=weights))


def test_the_sound_picks_the_pronunciation_and_the_pauses():
    spans, phones = np.array([[5, 12], [12, 20], [20, 31], [45, 50]]), np.array([0, 1, 2, 0])
    scores = 8.0 * np.eye(1 + 3 * STATES)[pdfs_of(spans, phones, 60)]
    path = place(scores, [[[0, 2], [0, 1]], [[2], [1]], [[0]]], np.array([[2, 24], [24, 38], [38, 55.0]]))
    assert [each.way for each in path] == [1, 0, 0]
    assert spans_of(path) == pytest.approx(spans, abs=0.05)
    assert path[0].edges[-1] == path[1].edges[0]
    assert place(scores[:5], [[[0, 1, 2]]], np.array([[0, 5.0]])) is None


def test_an_edge_is_drawn_to_a_change_of_sound():
    pitches = np.repeat([500, 2000], [3280, 3120])
    spectra = spectra_of(np.sin(2 * np.pi * pitches.cumsum() / 16000).astype("f"))
    assert [snapped(np.array([at]), spectra)[0] for at in (19, 22)] == pytest.approx([20.5, 20.5], abs=0.75)
