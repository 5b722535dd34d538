"""Parakeet's attention, for one clip with no padding."""

from typing import Any

import torch
from torch import Tensor, nn


class RelativeAttention(nn.Module):
    """Takes over the weights of transformers' layer, and computes its products in `dtype`."""

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.layer: Any = layer
        self.dtype = dtype
        self.offset_keys = torch.empty(0, 0, 0)

    def forward(self, hidden_states: Tensor, position_embeddings: Tensor, **_: Any) -> tuple[Tensor, None]:
        """[1, T, width] to the same. The embeddings are those of the offsets T - 1 down to 1 - T."""
        layer, frames = self.layer, hidden_states.shape[1]
        queries = self._heads(layer.q_proj(hidden_states))
        by_content, by_offset = (
            ((queries + bias[:, None]) * layer.scaling).to(self.dtype)
            for bias in (layer.bias_u, layer.bias_v)
        )
        keys = self._heads(layer.k_proj(hidden_states).to(self.dtype))
        values = self._heads(layer.v_proj(hidden_states).to(self.dtype))

        # Row i needs the T offsets from i down, which begin one column further left in each row.
        wide = by_offset @ self._keys_of_offsets(position_embeddings).mT
        scores = wide.as_strided((len(wide), frames, frames), (wide.stride(0), 2 * frames - 2, 1), frames - 1)
        heard = (by_content @ keys.mT).add_(scores).softmax(-1) @ values
        return layer.o_proj(heard.transpose(0, 1).reshape(1, frames, -1).to(hidden_states.dtype)), None

    def _heads(self, projected: Tensor) -> Tensor:
        """[1, T, width] to [heads, T, size]."""
        return projected[0].unflatten(1, (-1, self.layer.head_dim)).transpose(0, 1)

    def _keys_of_offsets(self, embeddings: Tensor) -> Tensor:
        """They are kept for the longest clip so far, and a shorter clip's are the middle rows."""
        keys, rows = self.offset_keys, embeddings.shape[1]
        if keys.shape[1] < rows:
            keys = self.offset_keys = self._heads(
                self.layer.relative_k_proj(embeddings).to(self.dtype)
            ).contiguous()
        return keys.narrow(1, (keys.shape[1] - rows) // 2, rows).contiguous()
