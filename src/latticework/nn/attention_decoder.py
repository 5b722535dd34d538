"""A Transformer decoder (arXiv:1706.03762): each token from those before it and the encoder's memory.

It has the CTC model's tokens. It never needs the blank, so that index stands for the start of a text
among its inputs, and for the end among its outputs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from latticework.nn.layers import Attention, KeysAndValues, SequenceDropout, feed_forward, padding_bias

BOUNDARY = 0
IGNORED = -100  # the target on padding, as torch's cross-entropy expects


class AttentionDecoder(nn.Module):
    def __init__(self, tokens: int, width: int, depth: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, width)
        self.layers: Any = nn.ModuleList(_Layer(width, dropout) for _ in range(depth))
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tokens))

    def forward(self, inputs: Tensor, memory: Tensor, lengths: Tensor) -> Tensor:
        """Logits [B, S, V] for the token after each of `inputs` [B, S].

        `memory` is [B, T, width] and has `lengths` frames. With B = 1 there, all inputs share it.
        """
        steps, memory = inputs.shape[1], _with_positions(memory)
        future = torch.full((steps, steps), -torch.inf, device=inputs.device).triu(1)
        padding = padding_bias(lengths, memory.shape[1])
        hidden = _with_positions(self.embedding(inputs))
        for layer in self.layers:
            hidden, _ = layer(hidden, None, future, layer.listen.project(memory), padding)
        return self.output(hidden)

    def score(self, memory: Tensor, sequences: Sequence[Sequence[int]]) -> Tensor:
        """The log-probability [N] of each whole sequence, with its end, given one memory [T, width]."""
        inputs, targets = (each.to(memory.device) for each in teacher_forcing(sequences))
        logits = self(inputs, memory[None], torch.tensor([len(memory)], device=memory.device))
        return -nn.functional.cross_entropy(logits.float().mT, targets, reduction="none").sum(1)


class Beam:
    """Prefixes that grow a token at a time, given one memory [T, width]. It is a `Predictor` for search."""

    @torch.inference_mode()
    def __init__(self, decoder: AttentionDecoder, memory: Tensor) -> None:
        self._decoder, self._device = decoder, memory.device
        # Each layer's keys and values: of the memory, and of each prefix so far.
        self._memory = [layer.listen.project(_with_positions(memory[None])) for layer in decoder.layers]
        self._past = [(keys[:, :, :0], values[:, :, :0]) for keys, values in self._memory]
        self.extend(np.array([0]), np.array([BOUNDARY]))

    def scores(self) -> np.ndarray:
        return self._scores

    @torch.inference_mode()
    def extend(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        rows, inputs = (torch.from_numpy(each).to(self._device) for each in (parents, tokens))
        hidden = _with_positions(self._decoder.embedding(inputs[:, None]), self._past[0][0].shape[2])
        for index, layer in enumerate(self._decoder.layers):
            keys, values = self._past[index]
            hidden, self._past[index] = layer(hidden, (keys[rows], values[rows]), None, self._memory[index])
        self._scores = self._decoder.output(hidden[:, 0]).float().log_softmax(1).cpu().numpy()


def teacher_forcing(sequences: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """The decoder's inputs and targets, both [B, longest + 1]."""
    framed = [torch.tensor([BOUNDARY, *sequence, BOUNDARY]) for sequence in sequences]
    inputs = pad_sequence([each[:-1] for each in framed], batch_first=True, padding_value=BOUNDARY)
    return inputs, pad_sequence([each[1:] for each in framed], batch_first=True, padding_value=IGNORED)


class _Layer(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.recall_norm, self.recall = nn.LayerNorm(width), Attention(width)
        self.listen_norm, self.listen = nn.LayerNorm(width), Attention(width)
        self.feed_forward, self.drop = feed_forward(width), SequenceDropout(dropout)

    def forward(
        self,
        hidden: Tensor,
        past: KeysAndValues | None,
        future: Tensor | None,
        memory: KeysAndValues,
        padding: Tensor | None = None,
    ) -> tuple[Tensor, KeysAndValues]:
        normed = self.recall_norm(hidden)
        keys, values = self.recall.project(normed)
        if past is not None:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        hidden = hidden + self.drop(self.recall(normed, (keys, values), future))
        # Sequences that share one memory are so many queries to it, and it need not be copied for each.
        queries = self.listen_norm(hidden).view(len(memory[0]), -1, hidden.shape[2])
        hidden = hidden + self.drop(self.listen(queries, memory, padding).view_as(hidden))
        return hidden + self.drop(self.feed_forward(hidden)), (keys, values)


def _with_positions(hidden: Tensor, first: int = 0) -> Tensor:
    """Add sinusoids to [B, T, width]."""
    _, steps, width = hidden.shape
    rates = 1e-4 ** (torch.arange(0, width, 2, device=hidden.device) / width)
    angles = torch.arange(first, first + steps, device=hidden.device)[:, None] * rates
    return hidden + torch.cat([angles.sin(), angles.cos()], 1)
