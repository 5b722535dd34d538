"""The command as a process of its own, which spends no time on idle threads or on tidying memory.

Libraries make up to a million objects as they load. The collector's passes over those, and freeing them one
by one at the end, would take longer than a short recording does.
"""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress

from latticework.cli import main

_NEW_OBJECTS_PER_COLLECTION = 200_000


def run() -> None:
    gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION)
    # Our own threads keep the cores busy. NumPy's would only spin beside them, from its import on.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a file or a pipe would get the code page
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    status = None

    @atexit.register  # the first to be registered runs last
    def leave() -> None:
        """After a crash, or with output that cannot be written, Python ends in its own way and says why."""
        if isinstance(status, int):
            with suppress(OSError, ValueError):
                sys.stdout.flush()
                os._exit(status)

    try:
        main()
    except SystemExit as ending:
        status = ending.code
        raise


if __name__ == "__main__":
    run()
