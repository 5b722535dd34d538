"""Parakeet's attention, for one clip with no padding."""

from typing import Any

import torch
from torch import Tensor, nn

from latticework.models.hf.cpu_layers import MakeLinear


class RelativeAttention(nn.Module):
    """Takes over the weights of transformers' layer, and computes its products in `dtype`."""

    def __init__(self, layer: Any, make_linear: MakeLinear, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.head_size, self.scaling = dtype, layer.head_dim, layer.scaling
        parts = layer.q_proj, layer.k_proj, layer.v_proj
        bias = None if layer.q_proj.bias is None else torch.cat([part.bias for part in parts])
        self.project = make_linear(torch.cat([part.weight for part in parts]), bias)
        self.query_biases = torch.stack([layer.bias_u, layer.bias_v])[:, :, None] * layer.scaling
        self.project_offsets = make_linear(layer.relative_k_proj.weight, None)
        self.mix_heads = make_linear(layer.o_proj.weight, layer.o_proj.bias)
        self.offset_keys = torch.empty(0, 0, 0)

    def forward(self, hidden_states: Tensor, position_embeddings: Tensor, **_: Any) -> tuple[Tensor, None]:
        """[1, T, width] to the same. The embeddings are those of the offsets T - 1 down to 1 - T."""
        frames = hidden_states.shape[1]
        queries, keys, values = self._heads(self.project(hidden_states)).chunk(3)
        by_content, by_offset = self._packed(self.query_biases.add(queries, alpha=self.scaling))

        # Row i needs the T offsets from i down, which begin one column further left in each row.
        wide = by_offset @ self._keys_of_offsets(position_embeddings).mT
        scores = wide.as_strided((len(wide), frames, frames), (wide.stride(0), 2 * frames - 2, 1), frames - 1)
        heard = (by_content @ self._packed(keys).mT).add_(scores).softmax(-1) @ self._packed(values)
        return self.mix_heads(heard.transpose(0, 1).reshape(1, frames, -1).to(hidden_states.dtype)), None

    def _heads(self, projected: Tensor) -> Tensor:
        """[1, T, width] to [heads, T, size]."""
        return projected[0].unflatten(1, (-1, self.head_size)).transpose(0, 1)

    def _packed(self, heads: Tensor) -> Tensor:
        """Converted and made contiguous in one pass. A product would otherwise copy it again."""
        return heads.to(self.dtype, memory_format=torch.contiguous_format)

    def _keys_of_offsets(self, embeddings: Tensor) -> Tensor:
        """They are kept for the longest clip so far, and a shorter clip's are the middle rows."""
        keys, rows = self.offset_keys, embeddings.shape[1]
        if keys.shape[1] < rows:
            keys = self.offset_keys = self._packed(self._heads(self.project_offsets(embeddings)))
        return keys.narrow(1, (keys.shape[1] - rows) // 2, rows).contiguous()
