"""One call of the CTC loss: its checked arguments, and computing it on the CPU."""

import abc
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latticework.errors import LatticeworkError
from latticework.nn.openmp import from_torch
from latticework.trellis.ctc.batch import as_lengths, check_items, check_labels, check_options
from latticework.trellis.ctc.cpu import CpuLoss
from latticework.trellis.targets import as_integers

# The arguments of `check_options` after the number of classes.
Settings = tuple[int, str, bool, bool, float, bool]


def working_dtype(scores: Tensor) -> torch.dtype:
    return torch.float64 if scores.dtype is torch.float64 else torch.float32


def is_batch_first(scores: Tensor) -> bool:
    """Whether scores [T, B, V] are a transposed [B, T, V]. Their gradient then is too, which saves copies."""
    return not scores.is_contiguous() and scores.stride(0) < scores.stride(1)


def empty_gradient(scores: Tensor) -> Tensor:
    if is_batch_first(scores):
        return scores.new_empty(scores.transpose(0, 1).shape).transpose(0, 1)
    return scores.new_empty(scores.shape)


def _length_list(lengths: Any, name: str) -> list[int]:
    if isinstance(lengths, Tensor):
        lengths = lengths.tolist()
        if type(lengths) is list and lengths and type(lengths[0]) is int:
            return lengths
    elif isinstance(lengths, (list, tuple)):
        if set(map(type, lengths)) == {int}:
            return list(lengths)
        lengths = [length.tolist() if isinstance(length, Tensor) else length for length in lengths]
    return as_lengths(lengths, name)


class Job(abc.ABC):
    """It keeps no tensor of floats, so that autograd alone decides how long those live."""

    def __init__(self, scores: Tensor, targets: Tensor, frames: Any, labels: Any, settings: Settings) -> None:
        self.shape = tuple(scores.shape)
        self.options = check_options(self.shape[2], *settings)
        lengths = _length_list(frames, "input_lengths"), _length_list(labels, "target_lengths")
        self.items = check_items(self.shape, targets.shape, *lengths)
        self.targets_on_host = targets.is_cpu
        self.take_targets(scores, targets)

    def checked(self, biases: Tensor) -> Tensor:
        if biases.shape != self.shape[2:]:
            raise LatticeworkError(
                f"log_priors has shape {tuple(biases.shape)}, but there are {self.shape[2]} classes"
            )
        return biases

    @abc.abstractmethod
    def take_targets(self, scores: Tensor, targets: Tensor) -> None:
        """Copy the targets, since the caller may change them before the backward pass."""

    @abc.abstractmethod
    def loss(self, scores: Tensor, biases: Tensor | None, for_gradient: bool) -> tuple[Tensor, Tensor]:
        """The reduced loss, and the state that `ctc.batch` describes. `biases` [V] add to each frame."""

    @abc.abstractmethod
    def gradient(self, upstream: Tensor, scores: Tensor, state: Tensor) -> Tensor:
        """The gradient of the scores, laid out as `empty_gradient` does it."""


class HostJob(Job):
    """It serves any device, by copying to the CPU and back."""

    def take_targets(self, scores: Tensor, targets: Tensor) -> None:
        self.cpu = CpuLoss(self.shape, flat_labels(targets), self.items, self.options, from_torch)

    def loss(self, scores: Tensor, biases: Tensor | None, for_gradient: bool) -> tuple[Tensor, Tensor]:
        added = None if biases is None else _to_array(self.checked(biases))
        batch_first = is_batch_first(scores)
        loss, state, undefined = self.cpu.forward(
            _to_array(scores, batch_first), batch_first, added, for_gradient
        )
        if undefined and self.targets_on_host:
            check_labels(self.cpu.labels, self.items, self.shape[2], self.options.blank)
        if scores.is_cpu:
            return torch.from_numpy(loss), torch.from_numpy(state)
        return torch.from_numpy(loss).to(scores.device), torch.from_numpy(state).to(scores.device)

    def gradient(self, upstream: Tensor, scores: Tensor, state: Tensor) -> Tensor:
        batch_first = is_batch_first(scores)
        logits = _to_array(scores, batch_first) if self.options.from_logits else None
        array = self.cpu.gradient(logits, batch_first, state.numpy(force=True), upstream.tolist())
        gradient = torch.from_numpy(array)
        return gradient if scores.is_cpu and scores.dtype is state.dtype else gradient.to(scores)


def flat_labels(targets: Tensor) -> np.ndarray:
    """A copy of the targets on the host, as flat int64."""
    labels = targets.numpy(force=True).flatten()
    return labels if targets.dtype is torch.int64 else as_integers(labels, "the targets")


def _to_array(scores: Tensor, transpose: bool = False) -> np.ndarray:
    array = (scores if scores.itemsize >= 4 else scores.detach().float()).numpy(force=True)
    return array.swapaxes(0, 1) if transpose else array
