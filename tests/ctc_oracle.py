"""Problems for the loss, and their answers by torch's own loss in float64."""

import torch


def problem(frames, count, classes, labels, spread=1.0):
    """Log-probabilities [T, B, V] and targets [B, U], for a blank of 0."""
    return (torch.randn(frames, count, classes) * spread).log_softmax(2), torch.randint(
        1, classes, (count, labels)
    )


def expected(scores, targets, frames=None, labels=None, blank=0):
    """Each item's loss, and minus the occupancy, which is torch's gradient without the probabilities."""
    frames = frames or [len(scores)] * scores.shape[1]
    labels = labels or [targets.shape[-1]] * scores.shape[1]
    # torch's gradient is NaN at -inf.
    leaf = scores.detach().double().clamp(min=-1e5).requires_grad_()
    losses = torch.nn.functional.ctc_loss(leaf, targets, frames, labels, blank, "none")
    losses.sum().backward()
    inside = torch.arange(len(scores))[:, None] < torch.tensor(frames)
    return losses.detach(), (leaf.grad - leaf.detach().exp()).where(inside[..., None], 0)


def assert_close(found, wanted, tolerance=5e-6):
    """Compare (losses, gradient) pairs: the first relatively, the second absolutely."""
    torch.testing.assert_close(found[0].double(), wanted[0].double(), rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(found[1].double(), wanted[1].double(), rtol=0, atol=tolerance)
