import gc
import threading
import weakref

import numpy as np
import pytest
import torch

from latticework._runtime import threads
from latticework._runtime.threads import core_count, map_ahead, parallel_map, pool, read_ahead
from latticework._runtime.workers import Lost, Workers


def test_working_ahead_keeps_the_order_and_can_be_nested():
    def total(count):
        return sum(map_ahead(abs, read_ahead(iter(range(count))), 3)) + sum(parallel_map(abs, range(count)))

    assert list(map_ahead(total, range(30), 8)) == [2 * sum(range(count)) for count in range(30)]


def test_work_that_the_caller_took_over_leaves_no_data_in_a_full_pool():
    release, data = threading.Event(), np.zeros(3)
    blocked = [pool().submit(release.wait, 60) for _ in range(core_count())]
    alive = weakref.ref(data)
    parallel_map(np.asarray, [0, data])
    del data
    gc.collect()
    assert alive() is None
    release.set()
    assert all(each.result() for each in blocked)


def test_the_pool_gives_torch_one_thread_and_leaves_other_threads_theirs():
    usual, seen = torch.get_num_threads(), []
    assert set(map_ahead(lambda _: torch.get_num_threads(), range(20), 4)) == {1}
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert seen == [usual] == [torch.get_num_threads()]


def test_items_are_drawn_only_a_little_ahead():
    items = iter(range(10**9))
    results = Workers().map(abs, items)
    assert all(item == result for item, result in (next(results) for _ in range(2000)))
    results.close()
    assert next(items) <= 2000 + 2 * 256 * core_count()


def test_items_that_a_task_had_no_time_for_are_done_by_others(monkeypatch):
    """The clock jumps at every seventh item, so large batches are formed and then cut short."""
    now = [0.0]

    def work(item):
        now[0] += item % 7 == 6
        return -item

    monkeypatch.setattr(
        "latticework._runtime.workers.base.time", type("Clock", (), {"monotonic": lambda: now[0]})
    )
    assert sorted(Workers().map(work, range(500))) == [(item, -item) for item in range(500)]


def test_a_run_gives_up_if_workers_die_on_everything():
    def die(_):
        raise Lost("dead")

    with pytest.raises(Lost, match="every task"):
        list(Workers().map(die, range(10**9)))


@pytest.mark.parametrize("count", [1, 4, 5, 17, 64])
def test_a_total_has_each_term_once_and_in_order(count):
    assert Workers().total(lambda term: [term], [(term,) for term in range(count)]) == list(range(count))


V1 = "4:memory:/other\n3:cpuset:/\n2:cpu,cpuacct:/docker/f00\n0::/\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "5000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "9000000 100000\n"}, 64),
        ("0::/a/b\n", {"a/cpu.max": "125000 50000\n", "a/b/cpu.max": "800000 100000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        (V1, {"cpu/docker/f00/cpu.cfs_quota_us": "150\n", "cpu/docker/f00/cpu.cfs_period_us": "100\n"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        (None, {}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    quotas = threads._quotas(str(tmp_path))
    monkeypatch.setattr(threads, "_quotas", lambda root: quotas)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    assert core_count() == cores
