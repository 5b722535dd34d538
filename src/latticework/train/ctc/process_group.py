"""The processes that train together under torchrun. Without it, the team is this process alone."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from latticework.errors import LatticeworkError
from latticework.nn.hardware import choose_device

Result = TypeVar("Result")


class Team(NamedTuple):
    """Only the leader touches the output folder, so the machines need no disk in common."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def my_share(self, items: Sequence[Result]) -> Sequence[Result]:
        return items[self.rank :: self.size]

    def sum(self, numbers: Sequence[float]) -> list[float]:
        total = torch.tensor(numbers, device=self.device)
        if self.size > 1:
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


@contextmanager
def join_team(device_name: str | None) -> Iterator[Team]:
    device = choose_device(device_name)
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield Team(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    if is_mine := not dist.is_initialized():
        dist.init_process_group(dist.get_default_backend_for_device(device))
    try:
        yield Team(device, dist.get_rank(), dist.get_world_size())
    finally:
        if is_mine:
            # The backend's threads need the GIL to free their last tensors, and abort the process if the
            # interpreter is already ending. Nothing joins them while torch still refers to the group.
            time.sleep(1)
            dist.destroy_process_group()
