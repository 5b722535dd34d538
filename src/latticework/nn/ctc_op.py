"""How the CTC loss meets autograd: directly on plain tensors, and as a custom op wherever torch traces.

The dispatcher's round trip into Python takes longer than a small loss does, so eager calls go round it. Both
ways run the same job. It computes in float32 or float64 whatever it is given, so autocast needs no rule.
"""

import functools
import importlib.util
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from latticework.errors import LatticeworkError
from latticework.nn.ctc_job import HostJob, Job, Settings, empty_gradient, working_dtype
from latticework.trellis.ctc.batch import state_size


def differentiable_loss(
    scores: Tensor, targets: Tensor, frames: Any, labels: Any, biases: Tensor | None, settings: Settings
) -> Tensor:
    """The reduced loss of `scores` [T, B, V], given the `frames` and `labels` of each item."""
    for_gradient = scores.requires_grad and torch.is_grad_enabled()
    if _is_traced(scores):
        lengths = torch.as_tensor(frames), torch.as_tensor(labels)
        op = torch.ops.latticework.ctc_loss if torch.jit.is_tracing() else _TracedLoss.apply
        return op(scores, targets, *lengths, biases, for_gradient, *settings)[0]
    with _memory_advice(scores):
        job = _job(scores, targets, frames, labels, settings)
        return _EagerLoss.apply(scores, job, biases) if for_gradient else job.loss(scores, biases, False)[0]


class GpuMemoryError(LatticeworkError, torch.OutOfMemoryError):
    """Training loops that catch torch's error, or look for its first words, catch this one too."""


@contextmanager
def _memory_advice(scores: Tensor) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        frames, count, classes = scores.shape
        raise GpuMemoryError(
            f"CUDA out of memory. The CTC loss of {count:,} items of {frames:,} frames and {classes:,} "
            f"classes does not fit on {scores.device}; use smaller batches"
        ) from error


def _is_traced(scores: Tensor) -> bool:
    """Always taking the op would triple the time of a small loss."""
    if (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch.overrides.has_torch_function([scores])
    ):
        return True
    probe = scores.detach()  # a fake mode, or a transform of `torch.func`, shows in any result
    return type(probe) is not Tensor or probe.is_meta or torch.func.debug_unwrap(probe) is not probe


def _job(scores: Tensor, targets: Tensor, frames: Any, labels: Any, settings: Settings) -> Job:
    kind = _cuda_job(scores.device) if scores.is_cuda else HostJob
    return kind(scores, targets, frames, labels, settings)


@functools.cache
def _cuda_job(device: torch.device) -> type[Job]:
    """Triton compiles at first use, with the system's C compiler, so only a trial shows that it works.

    The choice is final: the two kinds of job cannot read each other's state.
    """
    if not importlib.util.find_spec("triton") or torch.cuda.get_device_capability(device) < (7, 0):
        return HostJob
    try:
        from latticework.nn.gpu.job import TritonJob

        scores, target = torch.zeros(2, 1, 2, device=device), torch.ones(1, dtype=torch.int64, device="cpu")
        trial = TritonJob(scores, target, [2], [1], (0, "sum", False, False, 0.0, False))
        loss, state = trial.loss(scores, None, True)
        trial.gradient(loss, scores, state)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton raises anything from ImportError to CalledProcessError
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        logging.getLogger("latticework").warning(
            f"Triton cannot compile, so the CTC loss is computed on the CPU: {cause}"
        )
        return HostJob
    return TritonJob


class _EagerLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, job: Job, biases: Tensor | None) -> Tensor:
        loss, state = job.loss(scores, biases, True)
        ctx.job = job
        ctx.save_for_backward(scores, state)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        scores, state = ctx.saved_tensors
        with _memory_advice(scores):
            return _last_derivative(ctx.job.gradient, upstream, scores, state), None, None


def _last_derivative(compute: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """Under `create_graph`, a second derivative must fail rather than be 0."""
    return _NotDifferentiable.apply(compute, *arguments) if torch.is_grad_enabled() else compute(*arguments)


class _NotDifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(compute: Callable[..., Tensor], *arguments: Any) -> Tensor:
        return compute(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> None:
        raise NotImplementedError("the CTC loss has no second derivative")


_ARGUMENTS = (
    "Tensor scores, Tensor targets, Tensor input_lengths, Tensor target_lengths, Tensor? biases, "
    "bool for_gradient, int blank, str reduction, bool zero_infinity, bool from_logits, float smoothing, "
    "bool sparse"
)
# The ops read the lengths on the host, which a CUDA graph would not do again when it is replayed.
_TAGS = [
    getattr(torch.Tag, name)
    for name in ("needs_fixed_stride_order", "pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, name)
]
torch.library.define("latticework::ctc_loss", f"({_ARGUMENTS}) -> (Tensor loss, Tensor state)", tags=_TAGS)
torch.library.define(
    "latticework::ctc_gradient", f"(Tensor upstream, Tensor state, {_ARGUMENTS}) -> Tensor", tags=_TAGS
)


@torch.library.impl("latticework::ctc_loss", "default")
def _loss(
    scores: Tensor,
    targets: Tensor,
    frames: Tensor,
    labels: Tensor,
    biases: Tensor | None,
    for_gradient: bool,
    *settings: Any,
) -> tuple[Tensor, Tensor]:
    with _memory_advice(scores):
        return _job(scores, targets, frames, labels, settings).loss(scores, biases, for_gradient)


@torch.library.impl("latticework::ctc_gradient", "default")
def _gradient(upstream: Tensor, state: Tensor, scores: Tensor, *arguments: Any) -> Tensor:
    targets, frames, labels, biases, for_gradient, *settings = arguments
    with _memory_advice(scores):
        job = _job(scores, targets, frames, labels, tuple(settings))
        # A graph that was traced for inference has kept no occupancies.
        return job.gradient(upstream, scores, state if for_gradient else job.loss(scores, biases, True)[1])


@torch.library.register_fake("latticework::ctc_loss")
def _fake_loss(scores: Tensor, targets: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    for_gradient, _, reduction, _, from_logits, _, _ = arguments[3:]
    size = state_size(scores.shape, targets.numel(), from_logits, for_gradient, torch.sym_min)
    new = functools.partial(scores.new_empty, dtype=working_dtype(scores))
    return new(scores.shape[1:2] if reduction == "none" else ()), new(size)


@torch.library.register_fake("latticework::ctc_gradient")
def _fake_gradient(upstream: Tensor, state: Tensor, scores: Tensor, *arguments: Any) -> Tensor:
    return empty_gradient(scores)


class _TracedLoss(torch.autograd.Function):
    """The op's rule for autograd. `torch.func` can use it only in this form."""

    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, Tensor]:
        return torch.ops.latticework.ctc_loss(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[1], *inputs[:5])
        ctx.constants = inputs[5:]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, _: None) -> tuple[Tensor | None, ...]:
        gradient = _last_derivative(
            torch.ops.latticework.ctc_gradient, upstream, *ctx.saved_tensors, *ctx.constants
        )
        return gradient, *[None] * (4 + len(ctx.constants))


torch.library.register_autograd(
    "latticework::ctc_loss", _TracedLoss.backward, setup_context=_TracedLoss.setup_context
)
