"""Where work runs: on this machine's cores, or on a Dask cluster. Callers see only `Workers`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from latticework._runtime.workers.base import Lost, Workers
from latticework.errors import needs_extra

__all__ = ["Lost", "Workers", "open_workers"]


@contextmanager
def open_workers(scheduler: str | None = None) -> Iterator[Workers]:
    """The workers of the Dask scheduler at this address or, with none, this process's threads."""
    from threadpoolctl import threadpool_limits  # a lone clip should not wait for this import

    # The tasks keep every core busy, and BLAS's own threads would only be in their way.
    with threadpool_limits(1, "blas"):
        if scheduler is None:
            yield Workers()
            return
        with needs_extra("cluster"):
            from latticework._runtime.workers.cluster import Cluster
        with closing(Cluster(scheduler)) as cluster:
            yield cluster
