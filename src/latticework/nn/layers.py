"""The parts that our networks share."""

import torch
from torch import Tensor, nn

HEADS = 4

KeysAndValues = tuple[Tensor, Tensor]
"""Each is [B, HEADS, S, width / HEADS]."""


class Attention(nn.Module):
    """Unlike torch's own module, it hands out its keys and values, so that a search can keep them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.key_and_value = nn.Linear(width, 2 * width)

    def project(self, source: Tensor) -> KeysAndValues:
        """For a source [B, S, width]."""
        keys, values = self.key_and_value(source).chunk(2, dim=2)
        return _split_heads(keys), _split_heads(values)

    def forward(self, hidden: Tensor, source: KeysAndValues, bias: Tensor | None) -> Tensor:
        """[B, T, width] to the same. `bias` is added to the scores, [B, HEADS, T, S]."""
        mixed = _attend(_split_heads(self.query(hidden)), *source, bias)
        return self.output(mixed.transpose(1, 2).flatten(2))


class SequenceDropout(nn.Dropout):
    """One mask for all steps of [B, T, width], since a neighbour would make up for a dropped value."""

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden * super().forward(torch.ones_like(hidden[:, :1])) if self.training else hidden


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, width)
    )


def within(lengths: Tensor, size: int) -> Tensor:
    """bool [B, size]: false on the padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def padding_bias(lengths: Tensor, size: int) -> Tensor:
    """[B, 1, 1, size], which keeps attention off the padding."""
    return torch.where(within(lengths, size), 0.0, -torch.inf)[:, None, None]


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    if queries.dtype != torch.bfloat16 or not queries.is_cpu:
        return nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
    # On most CPUs, the fused kernel does not use the instructions for bfloat16.
    scores = (queries * queries.shape[3] ** -0.5) @ keys.mT
    return (scores if bias is None else scores + bias.to(scores.dtype)).softmax(3) @ values


def _split_heads(hidden: Tensor) -> Tensor:
    return hidden.unflatten(2, (HEADS, -1)).transpose(1, 2)
