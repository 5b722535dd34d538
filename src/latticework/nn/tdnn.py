"""The time-delay network (TDNN; Waibel et al., 1989) of release 0.1's hybrids."""

import torch
from torch import Tensor, nn

from latticework.nn.layers import SequenceDropout

STEP = 3
"""Each layer looks this many frames to both sides. So every third frame forms a sequence of its own."""

_INPUT_REACH = 2
_BOTTLENECK = 256


class Tdnn(nn.Module):
    """Residual layers over a stack of neighbouring frames.

    Attributes:
        margins: how many frames before and after its own an output depends on.
    """

    shift: Tensor
    scale: Tensor
    log_prior: Tensor

    def __init__(self, dims: int, pdfs: int, width: int, depth: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.width, self.depth, self._drop = width, depth, SequenceDropout(dropout)
        self.reach = _INPUT_REACH + depth * STEP
        self.margins = self.reach, self.reach
        self.register_buffer("shift", torch.zeros(dims))
        self.register_buffer("scale", torch.ones(dims))
        self.register_buffer("log_prior", torch.zeros(pdfs))
        self.first = _layer((2 * _INPUT_REACH + 1) * dims, width)
        self.layers = nn.ModuleList(_layer(3 * width, width) for _ in range(depth))
        self.last = nn.Sequential(
            nn.Linear(width, _BOTTLENECK), nn.LayerNorm(_BOTTLENECK), nn.Linear(_BOTTLENECK, pdfs)
        )

    def forward(self, features: Tensor, step: int = 1) -> Tensor:
        """Logits for every `step`-th frame of features [B, reach + T + reach, dims]. `step` is 1 or STEP.

        Neighbouring frames teach much the same, so training takes every third, at a third of the cost
        (Peddinti, Povey and Khudanpur, 2015).
        """
        stacked = ((features - self.shift) * self.scale).unfold(1, 2 * _INPUT_REACH + 1, step).flatten(2)
        hidden, gap = self._drop(self.first(stacked)), STEP // step
        for layer in self.layers:
            before, here, after = hidden[:, : -2 * gap], hidden[:, gap:-gap], hidden[:, 2 * gap :]
            hidden = here + self._drop(layer(torch.cat([before, here, after], dim=2)))
        return self.last(hidden)

    def scores(self, features: Tensor) -> Tensor:
        """float32 [T, pdfs] for [reach + T + reach, dims]: the log posterior less the log prior."""
        return self(features[None])[0].float().log_softmax(dim=1) - self.log_prior


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(inplace=True), nn.LayerNorm(outputs))
