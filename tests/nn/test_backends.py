"""What must hold on every back end."""

import pytest
import torch
from ctc_oracle import assert_close, expected, problem

from latticework import LatticeworkError
from latticework.nn import ctc_loss


@pytest.mark.parametrize(
    ("classes", "blank", "concatenated"), [(4, 0, True), (4, 3, False), (40, 17, True), (40, 0, False)]
)
def test_ragged_batches_with_any_blank(backend, classes, blank, concatenated):
    scores, targets = problem(8, 3, classes, 4)
    targets = torch.where(targets == blank, 0, targets)
    frames, labels = [8, 3, 6], [4, 1, 3]
    if concatenated:
        targets = torch.cat([row[:length] for row, length in zip(targets, labels, strict=True)])
    found = backend(scores, targets, frames, labels, blank=blank)
    assert_close(found, expected(scores, targets, frames, labels, blank))


def test_the_gradient_of_unnormalised_scores_is_minus_the_occupancy(backend):
    scores, targets = torch.randn(9, 2, 6) * 2 + 1, torch.tensor([[1, 1, 2], [3, 2, 3]])
    losses, gradient = backend(scores, targets)
    assert_close((losses, gradient), expected(scores, targets))
    assert not gradient[:, :, 4:].any()
    torch.testing.assert_close(gradient.sum(2), -torch.ones(9, 2))


def test_float64_has_all_its_digits(backend):
    if backend.device == "mps":
        pytest.skip("MPS has no float64")
    scores, targets = problem(12, 2, 5, 4, spread=5)
    assert_close(backend(scores.double(), targets), expected(scores, targets), 1e-13)


@pytest.mark.parametrize(
    ("zero_infinity", "options"),
    [(False, {}), (True, {}), (False, {"from_logits": True, "label_smoothing": 0.1})],
)
def test_an_item_with_too_few_frames_leaves_the_others_alone(backend, zero_infinity, options):
    scores, targets = problem(6, 3, 5, 3)[0], torch.tensor([[1, 2, 3], [2, 2, 2], [4, 4, 1]])
    losses, gradient = backend(scores, targets, [6, 4, 4], zero_infinity=zero_infinity, **options)
    assert losses[1] == (0 if zero_infinity else torch.inf)
    assert not gradient[:, 1].any()
    assert_close(
        (losses[::2], gradient[:, ::2]), backend(scores[:, ::2], targets[::2], [6, 4], **options), 1e-7
    )


def test_scores_that_span_hundreds_of_nats(backend):
    scores, targets = problem(20, 1, 6, 6, spread=200)
    assert_close(backend(scores, targets), expected(scores, targets))


@pytest.mark.parametrize("mask", [-torch.inf, torch.finfo(torch.float32).min, -1e9])
def test_masked_scores_get_no_gradient(backend, mask):
    scores, targets = problem(10, 1, 5, 3)[0], torch.tensor([[1, 2, 2]])
    masked = torch.rand(10, 1, 5) < 0.4
    masked[range(10), 0, [0, 1, 1, 0, 2, 0, 0, 2, 2, 0]] = False
    scores[masked] = mask
    losses, gradient = backend(scores, targets)
    assert_close((losses, gradient), expected(scores, targets))
    assert not gradient[masked].any()


def test_a_label_that_is_impossible_everywhere(backend):
    scores = problem(6, 1, 4, 2)[0]
    scores[:, :, 2] = -torch.inf
    losses, gradient = backend(scores, torch.tensor([[1, 2]]))
    assert losses == torch.inf
    assert not gradient.any()


@pytest.mark.parametrize(("width", "labels"), [(2, [0, 2]), (2, [0, 0]), (0, [0, 0])])
def test_empty_targets(backend, width, labels):
    scores, targets = problem(5, 2, 4, width)
    losses, gradient = backend(scores, targets, labels=labels)
    torch.testing.assert_close(losses[0], -scores[:, 0, 0].sum())
    assert gradient[:, 0].tolist() == [[-1, 0, 0, 0]] * 5
    mean, _ = backend(scores, targets, labels=labels, reduction="mean")
    torch.testing.assert_close(mean, (losses[0] + losses[1] / max(labels[1], 1)) / 2)


@pytest.mark.parametrize("frames", [0, 3])
@pytest.mark.parametrize("from_logits", [False, True])
def test_items_without_frames(backend, frames, from_logits):
    losses, gradient = backend(*problem(frames, 2, 4, 1), [0, 0], [0, 1], from_logits=from_logits)
    assert losses.tolist() == [0, torch.inf]
    assert not gradient.any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("from_logits", [False, True])
def test_half_precision_equals_the_upcast_result(backend, dtype, from_logits):
    scores, targets = problem(4 if backend.is_slow else 4000, 1, 30, 2 if backend.is_slow else 500)
    losses, gradient = backend(scores.to(dtype), targets, from_logits=from_logits)
    upcast = backend(scores.to(dtype).float(), targets, from_logits=from_logits)
    assert torch.equal(losses, upcast[0])
    torch.testing.assert_close(gradient, upcast[1].to(dtype))


@pytest.mark.parametrize(
    "labels",
    [15, 16, 31, 32, 33, 65, 255, 256, 257, 511, 512, 1025, pytest.param(2000, marks=pytest.mark.slow)],
)
def test_target_lengths_around_every_boundary(backend, labels):
    if backend.is_slow and labels not in (31, 32):
        pytest.skip("the interpreter's tiles are narrow, so that short targets cross them")
    scores, targets = problem(labels + labels // 8 + 3, 1, 30, labels)
    assert_close(backend(scores, targets), expected(scores, targets))


def test_a_repeat_across_a_boundary_beside_a_short_item(backend):
    scores, targets = problem(42, 2, 80, 34)
    targets[0, 32], targets[0, 16] = targets[0, 31], targets[0, 15]
    lengths = [42, 5], [34, 2]
    assert_close(backend(scores, targets, *lengths), expected(scores, targets, *lengths))


@pytest.mark.parametrize(("label", "fault"), [(0, "the blank"), (-1, "not one of"), (5, "not one of")])
def test_a_bad_label_is_named(backend, label, fault):
    scores, targets = problem(8, 3, 5, 3)
    targets[1, 2] = label
    with pytest.raises(LatticeworkError, match=f"item 1 holds {label} at position 2, which is {fault}"):
        backend(scores, targets)


@pytest.mark.parametrize(("label", "classes"), [(0, 20), (-1, 3), (2**40, 20)])
def test_a_bad_label_on_the_device_gives_nan_for_its_item(backend, label, classes):
    class NotOnHost(torch.Tensor):
        is_cpu = False

    scores, targets = problem(6, 2, classes, 2)
    wanted = expected(scores[:, :1], targets[:1])
    targets[1, 1] = label
    targets = targets.as_subclass(NotOnHost) if backend.device == "cpu" else targets.to(backend.device)
    losses, gradient = backend(scores, targets, zero_infinity=True)
    assert losses[1].isnan()
    assert_close((losses[:1], gradient[:, :1]), wanted)


@pytest.mark.parametrize("options", [{}, {"from_logits": True, "label_smoothing": 0.2}])
def test_padding_may_hold_anything(backend, options):
    scores, targets = problem(8, 2, 6, 3)
    scores[5:, 1], targets[1, 2] = torch.nan, -100
    losses, gradient = backend(scores, targets, [8, 5], [3, 2], **options)
    assert not gradient[5:, 1].any()
    assert_close((losses[1:], gradient[:5, 1:]), backend(scores[:5, 1:], targets[1:, :2], **options), 1e-7)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_an_undefined_score_shows_in_its_own_item(backend, value):
    scores, targets = problem(12, 2, 4, 2)
    scores[2, 1, targets[1, 0]] = value
    losses, gradient = backend(scores, targets, zero_infinity=True)
    assert losses.isnan().tolist() == gradient.isnan().any(2).any(0).tolist() == [False, True]


@pytest.mark.parametrize(
    ("from_logits", "classes", "reduction"),
    [(False, 4, "mean"), (False, 9, "none"), (True, 1100, "none"), (True, 4, "sum")],
)
def test_smoothing_and_priors_follow_their_definitions(backend, from_logits, classes, reduction):
    scores, targets = problem(7, 2, classes, 3, spread=3)
    frames, labels, log_priors = [7, 5], [3, 2], torch.randn(classes).log_softmax(0)
    upstream = torch.tensor([0.5, -2]) if reduction == "none" else torch.tensor(3.0)
    scores += 50 * from_logits

    leaf = scores.double().requires_grad_()
    log_probs = leaf.log_softmax(2) if from_logits else leaf
    boosted = log_probs - 0.4 * log_priors
    ctc, slope = expected(boosted, targets, frames, labels)
    ctc = ctc + (slope * (boosted - boosted.detach())).sum((0, 2))
    uniform = torch.stack([-log_probs[:length, item].mean(1).sum() for item, length in enumerate(frames)])
    losses = 0.9 * ctc + 0.1 * uniform
    loss = {"none": losses, "sum": losses.sum(), "mean": (losses / torch.tensor(labels)).mean()}[reduction]
    loss.backward(upstream.double())

    options = {
        "from_logits": from_logits,
        "label_smoothing": 0.1,
        "log_priors": log_priors,
        "prior_weight": 0.4,
    }
    found = backend(scores, targets, frames, labels, upstream, reduction, **options)
    assert_close(found, (loss.detach(), leaf.grad))


@pytest.mark.parametrize(("order", "from_logits"), [((1, 0, 2), False), ((1, 0, 2), True), ((2, 0, 1), True)])
def test_any_layout_in_memory(backend, order, from_logits):
    scores, targets = problem(4, 2, 5, 2)
    strided = scores.permute(order).contiguous().permute(torch.tensor(order).argsort().tolist())
    found = backend(strided, targets.T.contiguous().T, from_logits=from_logits)
    assert_close(found, backend(scores, targets, from_logits=from_logits), 0)


def test_the_loss_is_the_same_without_a_gradient(backend):
    scores, targets = problem(40, 1, 30, 33)
    with torch.no_grad():
        loss = ctc_loss(scores.to(backend.device), targets, [40], [33], reduction="none", from_logits=True)
    torch.testing.assert_close(loss.cpu(), expected(scores, targets)[0].float())
