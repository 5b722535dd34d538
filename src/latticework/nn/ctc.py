"""The CTC loss for torch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from latticework.errors import LatticeworkError
from latticework.nn.ctc_op import differentiable_loss

Lengths = Tensor | Sequence[int] | int


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    log_priors: Tensor | None = None,
    prior_weight: float = 0.3,
    sparse: bool = False,
) -> Tensor:
    """The CTC loss, called as `torch.nn.functional.ctc_loss` is. Half-precision scores give a float32 loss.

    Args:
        log_probs: [T, B, V], or [T, V] for one item. Their gradient is minus the occupancy.
        targets: labels, padded [B, S] or concatenated.
        input_lengths: the frames of each item.
        target_lengths: the labels of each item.
        blank: the class of the blank.
        reduction: "none", "sum", or "mean", which divides each loss by its target's length first.
        zero_infinity: count the loss of an item that no path spells as 0. Its gradient is 0 either way.
        from_logits: `log_probs` are logits. The log-softmax is applied on the fly, and never stored.
        label_smoothing: the weight of each frame's cross-entropy against the uniform distribution.
        log_priors: [V]; `prior_weight` times these is subtracted from each frame's log-probabilities. They
            get no gradient. See `LabelPriors`.
        prior_weight: see `log_priors`.
        sparse: allow an approximation that skips near-certain blanks. It needs normalised scores.
    """
    if not isinstance(log_probs, Tensor) or not log_probs.is_floating_point():
        found = log_probs.dtype if isinstance(log_probs, Tensor) else type(log_probs).__name__
        raise LatticeworkError(f"log_probs must be a tensor of floats, not {found}")
    if not isinstance(targets, Tensor):
        raise LatticeworkError(f"the targets must be a tensor, not {type(targets).__name__}")
    axes = log_probs.dim()
    if axes == 2:
        log_probs, targets = log_probs.unsqueeze(1), torch.atleast_2d(targets)
    elif axes != 3:
        raise LatticeworkError(
            f"log_probs has shape {tuple(log_probs.shape)}, not [frames, batch, classes] or [frames, classes]"
        )
    biases = None if log_priors is None else torch.as_tensor(log_priors).detach() * -prior_weight
    settings = blank, reduction, zero_infinity, from_logits, label_smoothing, sparse
    loss = differentiable_loss(log_probs, targets, input_lengths, target_lengths, biases, settings)
    return loss.squeeze(0) if axes == 2 and reduction == "none" else loss


class CTCLoss(torch.nn.CTCLoss):
    """`ctc_loss` as a module, called as `torch.nn.CTCLoss` is."""

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        prior_weight: float = 0.3,
        sparse: bool = False,
    ) -> None:
        super().__init__(blank, reduction, zero_infinity)
        self.from_logits, self.label_smoothing = from_logits, label_smoothing
        self.prior_weight, self.sparse = prior_weight, sparse

    def forward(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Lengths,
        target_lengths: Lengths,
        log_priors: Tensor | None = None,
    ) -> Tensor:
        return ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            self.blank,
            self.reduction,
            self.zero_infinity,
            from_logits=self.from_logits,
            label_smoothing=self.label_smoothing,
            log_priors=log_priors,
            prior_weight=self.prior_weight,
            sparse=self.sparse,
        )
