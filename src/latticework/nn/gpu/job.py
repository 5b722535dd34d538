"""Launching the kernels. With the lengths on the host, nothing here waits for the GPU."""

import torch
import triton
from torch import Tensor

from latticework.nn.ctc_job import Job, empty_gradient, flat_labels, working_dtype
from latticework.nn.gpu.batch import index_labels
from latticework.nn.gpu.frames import gradient, summarize_frames
from latticework.nn.gpu.passes import backward, forward
from latticework.trellis.ctc.batch import (
    LABELS,
    LOG_TOTAL,
    MEAN,
    NONE,
    check_labels,
    occupancy_start,
    slots_are_classes,
    state_size,
)

_WARP = 32
# A tile has one thread for each pair. Longer targets take several, and so a bounded table of shares.
LARGEST_TILE = 512
_LARGEST_BLOCK = 1024
# Occupancies are summed in fixed point, where the order of the terms cannot change the result.
_FIXED_POINT = {torch.float32: (torch.int32, 2.0**30), torch.float64: (torch.int64, 2.0**62)}


def _upload(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy from ordinary host memory may wait for the GPU; one from pinned memory does not."""
    is_upload = tensor.is_cpu and device.type != "cpu"
    return tensor.pin_memory().to(device, non_blocking=True) if is_upload else tensor.to(device)


def _power_of_two_for(size: int, largest: int) -> int:
    return min(max(triton.next_power_of_2(size), _WARP), largest)


class TritonJob(Job):
    def take_targets(self, scores: Tensor, targets: Tensor) -> None:
        if self.targets_on_host:
            labels = flat_labels(targets)
            check_labels(labels, self.items, self.shape[2], self.options.blank)
            self.labels = _upload(torch.from_numpy(labels), scores.device)
        else:
            self.labels = targets.flatten().to(scores.device, torch.int64, copy=True).contiguous()
        self.device_items = _upload(torch.from_numpy(self.items), scores.device)

    def loss(self, scores: Tensor, biases: Tensor | None, for_gradient: bool) -> tuple[Tensor, Tensor]:
        frames, count, _ = self.shape
        options, dtype = self.options, working_dtype(scores)
        size = state_size(self.shape, len(self.labels), options.from_logits, for_gradient)
        state = scores.new_zeros(size, dtype=dtype)
        losses, normalizers, _ = self._split(state)
        if biases is not None:
            biases = _upload(self.checked(biases), scores.device).to(dtype).contiguous()
        with torch.cuda.device_of(scores):
            faults, slot_table = self._index_labels()
            cross_entropies = self._summarize_frames(scores, normalizers)
            exact = faults - self._forward_backward(scores, biases, slot_table, state, for_gradient)
        if options.from_logits:
            exact += normalizers.view(count, frames, 2)[:, :, LOG_TOTAL].sum(1, dtype=exact.dtype)
        if cross_entropies is not None:
            uniform = cross_entropies.sum(1, dtype=exact.dtype)
            exact = (1 - options.smoothing) * exact + options.smoothing * uniform
        losses.copy_(exact)
        if options.zero_infinity:
            exact = exact.masked_fill(exact == torch.inf, 0)
        return (exact if options.reduction == NONE else self._weigh(exact).sum()).to(dtype), state

    def gradient(self, upstream: Tensor, scores: Tensor, state: Tensor) -> Tensor:
        frames, count, classes = self.shape
        weights, out = self._weigh(upstream.expand(count)).contiguous(), empty_gradient(scores)
        block = _power_of_two_for(classes, _LARGEST_BLOCK)
        with torch.cuda.device_of(scores):
            gradient[frames * count, triton.cdiv(classes, block)](
                scores,
                self.device_items,
                self._index_labels()[1],
                *self._split(state),
                weights,
                state.new_full((1,), self.options.smoothing) if self.options.smoothing else None,
                out,
                *self.shape,
                *scores.stride(),
                *out.stride()[:2],
                LOGITS=self.options.from_logits,
                UNIT=_FIXED_POINT[state.dtype][1],
                BLOCK=block,
                num_warps=min(block // _WARP, 4),
            )
        return out

    def _weigh(self, values: Tensor) -> Tensor:
        """Values [B], times what each item's loss counts for in the reduced loss."""
        if self.options.reduction != MEAN:
            return values
        return values / (self.device_items[LABELS].clamp(min=1) * self.shape[1])

    def _split(self, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The losses, the normalisers and the occupancies."""
        count, start = self.shape[1], occupancy_start(self.shape, self.options.from_logits)
        return state[:count], state[count:start], state[start:].view(_FIXED_POINT[state.dtype][0])

    def _index_labels(self) -> tuple[Tensor, Tensor | None]:
        """NaN for each item with a bad label, else 0; and the slots of the classes, unless they are those."""
        _, count, classes = self.shape
        faults, table = self.labels.new_empty(count, dtype=torch.float64), None
        if not slots_are_classes(self.shape, len(self.labels)):
            table = self.labels.new_full((count, classes), len(self.labels) + 1)
        index_labels[(count,)](
            self.labels, self.device_items, faults, table, count, classes, self.options.blank, BLOCK=128
        )
        return faults, table

    def _summarize_frames(self, scores: Tensor, normalizers: Tensor) -> Tensor | None:
        """Fill the normalisers of logits. With smoothing, returns each frame's cross-entropy [B, T]."""
        frames, count, classes = self.shape
        cross_entropies = normalizers.new_zeros(count, frames) if self.options.smoothing else None
        if self.options.from_logits or self.options.smoothing:
            block = _power_of_two_for(classes, _LARGEST_BLOCK)
            summarize_frames[(frames * count,)](
                scores,
                self.device_items,
                normalizers,
                cross_entropies,
                frames,
                classes,
                *scores.stride(),
                LOGITS=self.options.from_logits,
                BLOCK=block,
                num_warps=min(block // _WARP, 4),
            )
        return cross_entropies

    def _forward_backward(
        self,
        scores: Tensor,
        biases: Tensor | None,
        slot_table: Tensor | None,
        state: Tensor,
        for_gradient: bool,
    ) -> Tensor:
        """The log-likelihoods [B] before normalising. The shares of one tile are held at a time."""
        frames, count, _ = self.shape
        pairs = int(self.items[LABELS].max(initial=0)) + 1
        width = _power_of_two_for(pairs, LARGEST_TILE)
        tiles, launch = triton.cdiv(pairs, width), {"TILE": width, "num_warps": width // _WARP}
        _, normalizers, occupancies = self._split(state)
        edges = state.new_empty(tiles + 1, count, frames + 1, 2)
        shares = state.new_empty(count, frames + 1, 2, width) if for_gradient else None
        log_likelihoods = state.new_empty(count, dtype=torch.float64)
        target, sizes = (self.labels, self.device_items), (*self.shape, self.options.blank)

        def run_forward(tile: int) -> None:
            buffers = biases, normalizers, edges, shares, log_likelihoods
            forward[(count,)](
                scores, *target, *buffers, tile, *sizes, *scores.stride(), self.options.from_logits, **launch
            )

        for tile in range(tiles):
            run_forward(tile)
        if for_gradient:
            buffers = slot_table, shares, state.new_empty(tiles + 1, count, frames + 1), occupancies
            for tile in reversed(range(tiles)):
                if tile < tiles - 1:
                    run_forward(tile)
                backward[(count,)](*target, *buffers, tile, *sizes, _FIXED_POINT[state.dtype][1], **launch)
        return log_likelihoods
