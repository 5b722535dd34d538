"""Functions that tests run on workers, which find this module through PYTHONPATH."""

import os
import threading
import time
from pathlib import Path

from threadpoolctl import threadpool_info

from latticework._runtime.threads import parallel_map
from latticework.pipeline.batch import tasks


def die_on_poison(item):
    if item == "poison":
        os._exit(1)
    return item


def threads_in_use(_):
    import torch

    def which_thread(_):
        time.sleep(0.01)
        return threading.get_ident()

    pools = {each["num_threads"] for each in threadpool_info()}
    return len(set(parallel_map(which_thread, range(8)))), torch.get_num_threads(), pools


def meet(folder):
    """Returns the process's id: after a moment, or at once if another process has been here."""
    Path(folder, str(os.getpid())).touch()
    time.sleep(0.05 * (len(list(Path(folder).iterdir())) < 2))
    return os.getpid()


def loaded_jobs():
    return [id(each) for each in tasks._loaded.values()]
