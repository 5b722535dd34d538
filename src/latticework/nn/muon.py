"""Muon (Jordan et al., 2024), in float32: torch's own computes in bfloat16, which most CPUs only emulate."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _SQUARES = 0.9, 0.98
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 4
_LIKE_ADAM = 0.2  # the root mean square of a step, so that one learning rate serves both (arXiv:2502.16982)


class Muon(torch.optim.Optimizer):
    """Each of the `matrices` moves along its orthogonalised momentum, and the other weights as with AdamW.

    Like the natural gradient of Kaldi's recipes, it keeps a few strong directions from taking up each step.
    """

    def __init__(self, weights: Iterable[Tensor], matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})
        self._matrices = set(matrices)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        [group], by_shape = self.param_groups, defaultdict(list)
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            state = self.state[weight]
            mean = state.setdefault("mean", torch.zeros_like(weight)).lerp_(weight.grad, 1 - _MOMENTUM)
            if weight.dim() > 1:
                weight.mul_(1 - group["lr"] * group["weight_decay"])
            if weight in self._matrices:
                wide = weight if len(weight) <= weight.shape[1] else weight.T
                ahead = weight.grad.lerp(mean, _MOMENTUM)  # Nesterov's
                by_shape[wide.shape].append((wide, ahead if wide is weight else ahead.T))
            else:
                steps = float(state.setdefault("step", torch.zeros(())).add_(1))
                square = state.setdefault("square", torch.zeros_like(weight))
                size = (square.lerp_(weight.grad**2, 1 - _SQUARES) / (1 - _SQUARES**steps)).sqrt_().add_(1e-8)
                weight.addcdiv_(mean, size, value=-group["lr"] / (1 - _MOMENTUM**steps))
        for (_, columns), pairs in by_shape.items():
            directions = _orthogonalised(torch.stack([ahead for _, ahead in pairs]))
            for (wide, _), direction in zip(pairs, directions, strict=True):
                wide.sub_(direction, alpha=group["lr"] * _LIKE_ADAM * math.sqrt(columns))


def _orthogonalised(wide: Tensor) -> Tensor:
    """Matrices [N, rows, more columns] with their singular values near 1, by Newton-Schulz iterations."""
    a, b, c = _QUINTIC
    wide = wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-20)
    for _ in range(_ROUNDS):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide
