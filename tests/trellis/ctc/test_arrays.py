"""Forward-backward on NumPy arrays: enumeration, long inputs and sparse mode."""

import itertools

import numpy as np
import pytest
import torch
from ctc_oracle import assert_close, expected, problem

from latticework import LatticeworkError
from latticework.trellis.ctc import cpu as ctc_cpu
from latticework.trellis.ctc import ctc_forward_backward, ctc_trellis
from latticework.trellis.targets import frames_needed


def enumerate_paths(scores, target, blank):
    """The total probability of the paths that spell the target, and its part for each frame and class."""
    frames, classes = scores.shape
    total, parts = 0.0, np.zeros(scores.shape)
    for path in itertools.product(range(classes), repeat=frames):
        if [label for label, _ in itertools.groupby(path) if label != blank] == target:
            probability = np.exp(scores[range(frames), path].sum())
            total += probability
            parts[range(frames), path] += probability
    return total, parts


@pytest.mark.parametrize("seed", range(60))
def test_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    scores, blank = rng.normal(0, 3, (rng.integers(1, 7), 3)), int(rng.integers(3))
    target = rng.choice(np.delete(range(3), blank), rng.integers(4)).tolist()
    assert (enumerate_paths(scores, target, blank)[0] > 0) == (len(scores) >= frames_needed(target))
    scores[rng.random(scores.shape) < 0.1] = -np.inf
    total, parts = enumerate_paths(scores, target, blank)

    result, trellis = ctc_forward_backward(scores, target, blank=blank), ctc_trellis(scores, target, blank)
    np.testing.assert_allclose(np.exp([-result.loss, trellis.score]), total, rtol=1e-12)
    np.testing.assert_allclose(result.occupancy * total, parts, atol=1e-12 * total)
    np.testing.assert_array_equal(result.gradient, -result.occupancy)
    np.testing.assert_allclose(
        np.exp(trellis.alpha + trellis.beta) @ np.eye(3)[trellis.classes], parts, rtol=1e-12
    )


def test_the_trellis_of_a_long_target_sums_to_the_score_at_every_frame():
    scores, targets = problem(120, 1, 5, 40, spread=30)
    trellis = ctc_trellis(scores[:, 0], targets[0])
    totals = np.logaddexp.reduce(trellis.alpha + trellis.beta, axis=1)
    np.testing.assert_allclose(totals, -expected(scores, targets)[0].item(), rtol=1e-12)


def test_a_batch_of_read_only_logits():
    scores, targets = problem(9, 2, 6, 3)
    logits = scores.numpy() + 7
    logits.flags.writeable = False
    result = ctc_forward_backward(logits, targets.numpy(), [9, 9], [3, 2], from_logits=True)
    losses, gradient = expected(scores, targets, labels=[3, 2])
    np.testing.assert_allclose(result.loss, losses, rtol=1e-6)
    np.testing.assert_allclose(result.occupancy, -gradient, atol=1e-6)
    np.testing.assert_allclose(result.gradient, scores.exp() + gradient, atol=1e-6)


@pytest.mark.parametrize(
    ("scores", "target", "message"),
    [
        (np.zeros(4), [1], r"shape \(4,\)"),
        ([["a"]], [1], "numbers"),
        (np.zeros((4, 3)), [1, 0], "position 1, which is the blank"),
        (np.zeros((4, 3)), [1.5], "integers"),
    ],
)
@pytest.mark.parametrize("function", [ctc_forward_backward, ctc_trellis])
def test_bad_input_is_explained(function, scores, target, message):
    with pytest.raises(LatticeworkError, match=message):
        function(scores, target)


def run(scores, targets, **options):
    result = ctc_forward_backward(scores.numpy(), targets.numpy(), **options)
    return torch.from_numpy(result.loss), torch.from_numpy(result.gradient)


@pytest.mark.parametrize(
    ("frames", "labels", "spread"), [(50, 0, 1), (200, 150, 1), (700, 90, 1), (700, 200, 40)]
)
def test_checkpoints_change_nothing(monkeypatch, frames, labels, spread):
    scores, targets = problem(frames, 3, 8, labels, spread)
    whole = run(scores, targets)
    monkeypatch.setattr(ctc_cpu, "TABLE_BYTES", 0)
    assert_close(run(scores, targets), whole, 1e-7)
    assert_close(whole, expected(scores, targets))


def test_float32_keeps_its_digits_over_ten_thousand_frames():
    scores, targets = problem(10_000, 1, 32, 2000)
    assert_close(run(scores, targets), run(scores.double(), targets), 2e-5)


def test_scores_too_large_for_float32_exponents():
    scores, targets = problem(60, 2, 6, 20)
    scores[30] -= 2.0**26
    assert_close(run(scores, targets), run(scores.double(), targets))


def peaky(frames, classes, seed):
    """Log-probabilities as a trained model gives them, and the target that they spell. Repeats are common."""
    generator = torch.Generator().manual_seed(seed)
    path = torch.randint(1, classes, (frames,), generator=generator) * (
        torch.rand(frames, generator=generator) < 0.3
    )
    logits = torch.randn(frames, classes, generator=generator) * 2
    logits[range(frames), path] += torch.where(path == 0, 24, 12)
    target = path.unique_consecutive()
    return logits.log_softmax(1)[:, None], target[target != 0][None]


@pytest.mark.parametrize("table_bytes", [0, 1 << 24])
@pytest.mark.parametrize(("classes", "from_logits"), [(4, False), (300, False), (30, True)])
def test_sparse_mode_is_close_on_peaky_scores(monkeypatch, table_bytes, classes, from_logits):
    monkeypatch.setattr(ctc_cpu, "TABLE_BYTES", table_bytes)
    scores, targets = peaky(500, classes, seed=classes)
    exact = run(scores, targets, from_logits=from_logits)
    sparse = run(scores + 3 * from_logits, targets, from_logits=from_logits, sparse=True)
    assert not torch.equal(sparse[1], exact[1])
    assert_close(sparse, exact, 2e-4)


@pytest.mark.parametrize("change", ["other", "extra", "missing", "doubled"])
@pytest.mark.parametrize("sparse", [False, True])
def test_peaky_scores_with_a_target_that_does_not_match(change, sparse):
    scores, targets = peaky(400, 30, seed=1)
    other = peaky(400, 30, seed=2)[1]
    targets = {
        "other": other,
        "extra": torch.cat([targets[:, :50], other[:, :40], targets[:, 50:]], 1),
        "missing": targets[:, 40:],
        "doubled": torch.cat([targets, targets], 1),
    }[change]
    assert_close(run(scores, targets, sparse=sparse), expected(scores, targets))


@pytest.mark.parametrize("seed", range(4))
def test_sparse_mode_with_one_label_that_was_not_spoken(seed):
    scores, targets = peaky(300, 30, seed)
    targets = torch.cat([targets[:, :20], targets[:, 19:]], 1)
    torch.testing.assert_close(
        run(scores, targets, sparse=True)[0], run(scores, targets)[0], rtol=1e-3, atol=0
    )


def test_sparse_mode_on_silence():
    scores = torch.tensor([0, -30.0]).repeat(20, 1, 1)
    for target in (torch.zeros(1, 0, dtype=torch.long), torch.tensor([[1]])):
        assert_close(run(scores, target, sparse=True), expected(scores, target))
