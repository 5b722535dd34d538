import errno
import hashlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import latticework as lw
from latticework._runtime import cache, digests
from latticework._runtime.cache import Source, cached, cached_folder, drop, tidy

KEY, OTHER = "a" * 32, "b" * 32


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICEWORK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Writer:
    calls = 0

    def __call__(self, folder):
        self.calls += 1
        (folder / "graph").write_text("nodes")
        (folder / "weights").write_bytes(bytes(1000))


def keep_text(path, kind="lm"):
    return cached(
        kind,
        KEY,
        path.read_text,
        lambda text, entry: (entry / "text").write_text(text),
        lambda entry: (entry / "text").read_text(),
        Source.of(path),
    )


def holds(root, text):
    return any(text in file.read_bytes() for file in root.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "damage",
    [
        drop,
        lambda entry: (entry / "weights").write_bytes(bytes(999)),
        lambda entry: (entry / "graph").unlink(),
        lambda entry: (entry / "entry.json").write_text("[]"),
    ],
)
def test_a_folder_is_written_once_and_again_after_damage(damage):
    write = Writer()
    entry = cached_folder("networks", KEY, write)
    assert (cached_folder("networks", KEY, write), write.calls) == (entry, 1)
    damage(entry)
    assert (cached_folder("networks", KEY, write), write.calls) == (entry, 2)
    assert ((entry / "graph").read_text(), (entry / "weights").stat().st_size) == ("nodes", 1000)


def test_a_second_builder_waits_and_reuses(monkeypatch):
    write, both_missed, locked = Writer(), threading.Barrier(2, timeout=60), cache._locked
    monkeypatch.setattr(cache, "_locked", lambda entry: (both_missed.wait(), locked(entry))[1])
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: cached_folder("networks", KEY, write), range(2))
    assert (first, write.calls) == (second, 1)


@pytest.mark.slow
def test_a_killed_builder_leaves_no_entry_and_no_lock(root):
    script = f"""
import os, sys
from latticework._runtime.cache import cached_folder
assert "numpy" not in sys.modules
cached_folder("networks", {KEY!r}, lambda folder: ((folder / "half").write_text("half"), os._exit(9)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert (cached_folder("networks", KEY, Writer()) / "graph").exists()
    assert not holds(root, b"half")


@pytest.mark.parametrize("fault", ["full", "not a folder"])
def test_a_cache_that_cannot_be_written_has_a_stand_in(root, caplog, monkeypatch, fault):
    monkeypatch.setattr(cache, "_stand_ins", {})
    writer = Writer()

    def write(folder):
        writer(folder)
        if folder.is_relative_to(root):
            raise OSError(errno.ENOSPC, "No space left on device")

    if fault != "full":
        root.touch()
    first, second = (cached_folder("networks", KEY, write) for _ in range(2))
    assert first == second and (first / "graph").read_text() == "nodes"
    assert len(caplog.messages) == 1 and not holds(root, b"nodes")
    cache._stand_ins.popitem()[1].cleanup()


def test_with_no_room_anywhere_the_error_is_one_line():
    def write(folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(lw.FileError, match="No space left"):
        cached_folder("networks", KEY, write)


def test_an_entry_makes_way_only_for_its_own_kind_and_if_it_was_used_least_lately(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", {"networks": 2500, "graphs": 1})
    used, unused = (cached_folder("networks", key, Writer()) for key in (KEY, OTHER))
    os.utime(used, (1, 1))
    os.utime(unused, (2, 2))
    cached_folder("networks", KEY, Writer())
    (tmp_path / "text").write_text("larger than its whole budget")
    keep_text(tmp_path / "text", "graphs")
    assert unused.exists() and holds(tmp_path / "cache", b"budget")
    newest = cached_folder("networks", "c" * 32, Writer())
    assert [entry.exists() for entry in (used, unused, newest)] == [True, False, True]


@pytest.mark.parametrize("end", [os.unlink, lambda path: path.write_text("redacted")])
def test_a_text_goes_with_its_source_at_any_next_use(root, tmp_path, end):
    (notes := tmp_path / "notes").write_text("secret")
    assert keep_text(notes) == "secret" and holds(root, b"secret")
    end(notes)
    cache.cache_dir("results")
    assert not holds(root, b"secret")


@pytest.mark.skipif(os.name != "posix", reason="the user's own folder is private there")
def test_a_new_cache_is_private(root):
    cached_folder("networks", KEY, Writer())
    assert [path for path in (root, *root.rglob("*")) if path.stat().st_mode & 0o077] == []


@pytest.mark.skipif(os.name != "posix", reason="the user's own folder is private there")
@pytest.mark.parametrize("is_shared", [False, True])
def test_the_first_releases_cache_is_closed_and_loses_its_texts_but_nothing_else(root, is_shared):
    texts = [f"graphs/{KEY}-0123456789abcdef012345673-1.graph", f"lm/{KEY}.ngram", f"lm/.{KEY}.partial"]
    kept = [f"results/{KEY}/{OTHER}", "graphs/mine.graph", *["thesis/draft.txt"] * is_shared]
    for name in texts + kept:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("words")
    for folder in (root, *root.iterdir()):
        folder.chmod(0o755)
    tidy()
    assert [name for name in texts + kept if (root / name).exists()] == kept
    still_open = {folder.name for folder in (root, *root.iterdir()) if folder.stat().st_mode & 0o077}
    assert still_open == ({"cache", "thesis"} if is_shared else set())


def test_a_large_file_is_read_once_for_its_digest(root, tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_LARGE_BYTES", 1)
    monkeypatch.setattr(cache, "_CLOCK_TICK_NS", -(10**12))
    (path := tmp_path / "weights").write_bytes(b"abc")

    def in_a_new_run(length=32):
        digests._remembered_digest.cache_clear()
        return digests.digest_file(path, length)

    assert in_a_new_run() == digests.digest_bytes(b"abc") == "ba7816bf8f01cfea414140de5dae2223"
    [stored] = root.glob("digests/*/digest")
    stored.write_bytes(bytes(stored.stat().st_size))
    assert in_a_new_run() == "ba7816bf8f01cfea414140de5dae2223"
    monkeypatch.delattr(digests, "_read_digest")
    assert in_a_new_run(64) == hashlib.sha256(b"abc").hexdigest()
