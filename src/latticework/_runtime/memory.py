"""Refusing work that cannot fit in memory, before the system kills the process for it."""

import math
import re
import sys
from pathlib import Path

from latticework.errors import LatticeworkError

_TRIFLE = 1 << 26  # bytes that are not worth asking about


def require_memory(size: float, what: str) -> None:
    """Raise unless this many more bytes are to be had. `what` begins the message."""
    if size > _TRIFLE and size > (free := free_memory()):
        raise LatticeworkError(
            f"{what} needs more memory than there is: "
            f"at least {size / 1e9:.1f} GB more, with {free / 1e9:.1f} GB free"
        )


def free_memory() -> float:
    """The bytes that this process can still take: the least that the machine, its container and ulimit allow.

    Only Linux says; elsewhere this is infinite.
    """
    if sys.platform != "linux":
        return math.inf
    import resource

    swap = _number("/proc/meminfo", "SwapFree:", 0) * 1024
    rooms = [_number("/proc/meminfo", "MemAvailable:", math.inf) * 1024 + swap]
    for limit, used in (resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:"):
        if (most := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            rooms.append(most - _number("/proc/self/status", used, 0) * 1024)
    # A container's cached files give way, so only its anonymous pages count as used. Version 2, then 1.
    for limit_file, stat_file, used in (
        ("memory.max", "memory.stat", "anon"),
        ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
    ):
        quota = _number(f"/sys/fs/cgroup/{limit_file}", "", math.inf)
        rooms.append(quota - _number(f"/sys/fs/cgroup/{stat_file}", used, 0) + swap)
    return max(min(rooms), 0)


def _number(path: str, name: str, default: float) -> float:
    try:
        found = re.search(rf"^{name}\s*(\d+)", Path(path).read_text(), re.MULTILINE)
    except OSError:
        return default
    return int(found[1]) if found else default
