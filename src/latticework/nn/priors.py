"""Label priors: how often a model picks each class. Dividing by them makes CTC models less peaky."""

import torch
from torch import Tensor

from latticework.errors import LatticeworkError

# A class that the model never picks gets this prior, and so a bounded reward.
_SMALLEST_PRIOR = 1e-6


class LabelPriors(torch.nn.Module):
    """A running mean of a model's posteriors, at first uniform. Calling it gives the loss its `log_priors`.

    In training mode each call moves the mean towards the batch's by `momentum`, as batch normalisation does.
    """

    priors: Tensor

    def __init__(self, classes: int, momentum: float = 0.01) -> None:
        super().__init__()
        if not 0 < momentum <= 1:
            raise LatticeworkError(f"the momentum is {momentum}, but must be above 0 and at most 1")
        self.momentum = momentum
        self.register_buffer("priors", torch.full((classes,), 1 / classes))

    @torch.no_grad()
    def forward(self, scores: Tensor, input_lengths: Tensor | list[int] | tuple[int, ...]) -> Tensor:
        """Log priors [V], from log-probabilities or logits [T, B, V] and the frames of each item [B]."""
        lengths = torch.as_tensor(input_lengths).to(scores.device, non_blocking=True)
        if scores.shape[1:] != (lengths.numel(), len(self.priors)):
            raise LatticeworkError(
                f"the scores have shape {tuple(scores.shape)}, "
                f"not [frames, {lengths.numel()}, {len(self.priors)}]"
            )
        if self.training:
            inside = torch.arange(len(scores), device=scores.device)[:, None] < lengths
            totals = scores.softmax(2, self.priors.dtype).where(inside[..., None], 0).sum((0, 1))
            mean = totals / totals.sum()
            # A batch that overflowed, or has no frames, must not spoil the mean for good.
            self.priors.lerp_(mean.where(mean.isfinite(), self.priors), self.momentum)
        return self.priors.clamp(min=_SMALLEST_PRIOR).log()
