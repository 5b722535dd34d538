"""A factorised time-delay network (TDNN-F; Povey et al., Interspeech 2018), at a third of the frame rate."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

SUBSAMPLING = 3
"""Input frames for each output."""

_STACKED = 5  # input frames: an output's own, and one on each side
_LOOKING_AHEAD = 3  # of the layers. The others see only the past, which keeps live results prompt
_BYPASS = 0.66


class Shape(NamedTuple):
    dims: int
    pdfs: int
    width: int
    bottleneck: int
    depth: int


class FactorisedTdnn(nn.Module):
    """Time is the first axis, so that a shift by a frame is a view.

    Attributes:
        margins: how many input frames an output depends on, before and after its own.
    """

    shift: Tensor
    scale: Tensor

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        dims, pdfs, width, bottleneck, depth = self.shape = shape
        self.dropout, ahead = dropout, min(_LOOKING_AHEAD, depth)
        self.margins = SUBSAMPLING * (2 * depth - ahead) + 1, SUBSAMPLING * ahead + 1
        self.register_buffer("shift", torch.zeros(dims))
        self.register_buffer("scale", torch.ones(dims))
        self.first = nn.Linear(_STACKED * dims, width)
        self.layers = nn.ModuleList(_Layer(width, bottleneck, index < ahead) for index in range(depth))
        self.last = nn.Sequential(nn.Linear(width, 2 * bottleneck, bias=False), nn.LayerNorm(2 * bottleneck))
        self.output = nn.Linear(2 * bottleneck, pdfs)

    def forward(self, features: Tensor) -> Tensor:
        """What `output` reads, [T, B, 2 × bottleneck], for features [3T and the margins, B, dims]."""
        stacked = ((features - self.shift) * self.scale).unfold(0, _STACKED, SUBSAMPLING).flatten(2)
        hidden = _activate(self.first(stacked))
        for layer in self.layers:
            # One mask for all frames of a sequence, since the next frame would make up for a dropped one.
            mask = nn.functional.dropout(torch.ones_like(hidden[:1]), self.dropout, self.training)
            hidden = layer(hidden, mask)
        return self.last(hidden)

    def scores(self, features: Tensor) -> Tensor:
        """float32 [T, pdfs] for [3T and the margins, dims]. Each frame's best is 0."""
        scores = self.output(self(features[:, None])[:, 0]).float()
        return scores - scores.amax(dim=1, keepdim=True)

    @torch.no_grad()
    def constrain(self) -> None:
        """Move each layer's first factor towards a semi-orthogonal matrix, at whatever scale it has."""
        for layer in self.layers:
            halves = layer.get_parameter("down.weight").unflatten(0, (2, -1))
            gram = (halves @ halves.mT).sum(dim=0)
            halves -= (gram * (gram.trace() / gram.square().sum()) @ halves - halves) / 4


class _Layer(nn.Module):
    """Two frames into the bottleneck, and two frames of that back out."""

    def __init__(self, width: int, bottleneck: int, looks_ahead: bool) -> None:
        super().__init__()
        self._own = slice(1, -1) if looks_ahead else slice(2, None)
        self.down = nn.Linear(width, 2 * bottleneck, bias=False)  # for the earlier frame, and for the later
        self.up = nn.Linear(2 * bottleneck, width)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        earlier, later = self.down(hidden).chunk(2, dim=2)
        narrow = earlier[:-1] + later[1:]
        new = _activate(self.up(torch.cat([narrow[:-1], narrow[1:]], dim=2)))
        return torch.addcmul(_BYPASS * hidden[self._own], new, mask)


def _activate(hidden: Tensor) -> Tensor:
    return nn.functional.layer_norm(hidden.relu(), hidden.shape[-1:])
