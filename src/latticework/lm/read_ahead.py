"""Reading and unpacking the next block of a file while a kernel works on this one."""

from collections.abc import Iterator

from latticework._threads import pool
from latticework.io.files import StrPath, read_blocks


def read_ahead(path: StrPath, encoding: str) -> Iterator[str]:
    """The blocks of `read_blocks`. If the pool is busy the caller reads them, so it cannot deadlock."""
    blocks = read_blocks(path, encoding)
    block = next(blocks, "")
    while block:
        following = pool().submit(next, blocks, "")
        yield block
        block = next(blocks, "") if following.cancel() else following.result()
