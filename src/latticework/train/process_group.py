"""The processes that train together under torchrun. Without it, the group is this process alone."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from latticework.errors import LatticeworkError
from latticework.nn.hardware import choose_device

Result = TypeVar("Result")


class ProcessGroup(NamedTuple):
    """Only the leader, of rank 0, touches the output folder, so the machines need no disk in common."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def my_share(self, items: Sequence[Result]) -> Sequence[Result]:
        return items[self.rank :: self.size]

    def sum(self, numbers: Sequence[float]) -> list[float]:
        if self.size == 1:
            return list(numbers)
        total = torch.tensor(numbers, device=self.device)
        dist.all_reduce(total)
        return total.tolist()

    def from_leader(self, action: Callable[[], Result]) -> Result:
        """The leader acts, and all get its result or raise its error."""
        if self.size == 1:
            return action()
        outcome: list[Any] = [None]
        try:
            outcome[0] = action() if self.leads else None
        except LatticeworkError as error:
            outcome[0] = error
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], LatticeworkError):
            raise outcome[0]
        return outcome[0]

    def seed(self, number: int) -> None:
        """`torch.manual_seed` would also seed the caller's other GPUs, which `alone` does not put back."""
        torch.default_generator.manual_seed(number)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(number)


@contextmanager
def alone(device: torch.device) -> Iterator[ProcessGroup]:
    """A group of one, seeded with 0. The caller gets its random state and its current GPU back."""
    with (
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
        torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type),
    ):
        group = ProcessGroup(device)
        group.seed(0)
        try:
            yield group
        except RuntimeError as error:  # only CUDA's allocator has a class for it; its driver and MPS do not
            if "out of memory" not in str(error):
                raise
            raise LatticeworkError(
                f"training ran out of memory on {device}; free some there, or resume with another --device"
            ) from error


@contextmanager
def join_group(device_name: str | None) -> Iterator[ProcessGroup]:
    """`alone`, or with the other processes that torchrun started."""
    device = choose_device(device_name)
    is_launched = dist.is_available() and dist.is_torchelastic_launched()
    if is_launched and device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
    with alone(device) as group:
        if is_mine := is_launched and not dist.is_initialized():
            dist.init_process_group(dist.get_default_backend_for_device(device))
        try:
            yield ProcessGroup(device, dist.get_rank(), dist.get_world_size()) if is_launched else group
        finally:
            if is_mine:
                # The backend's threads need the GIL to free their last tensors, and abort the process if the
                # interpreter is already ending. Nothing joins them while torch still refers to the group.
                time.sleep(1)
                dist.destroy_process_group()
