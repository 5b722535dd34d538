from contextlib import suppress

import numpy as np
import pytest

import latticework as lw
from latticework._runtime.store import load_arrays, save_arrays

ARRAYS = {"a": np.arange(6.0).reshape(2, 3).T, "flags": np.array([True]), "none": np.empty((0, 4), np.int32)}


@pytest.fixture
def stored(tmp_path):
    save_arrays(tmp_path / "file", "thing", 1, ARRAYS, {"name": "中"})
    return tmp_path / "file"


@pytest.mark.parametrize("maps_files", [True, False])
def test_round_trip(stored, monkeypatch, maps_files):
    monkeypatch.setattr("latticework._runtime.store._MAPS_FILES", maps_files)
    arrays, meta = load_arrays(stored, "thing", 1)
    if not maps_files:  # as on Windows, the arrays do not depend on the file
        stored.write_bytes(bytes(stored.stat().st_size))
    assert meta == {"name": "中"}
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


def test_another_kind_or_version_is_named(stored):
    with pytest.raises(lw.FileError, match="holds a thing, not a graph"):
        load_arrays(stored, "graph", 1)
    for version in (0, 2):
        with pytest.raises(lw.FileError, match=f"format 1, and this release reads format {version}"):
            load_arrays(stored, "thing", version)


def test_an_older_version_passes_through_each_migration(stored):
    migrations = {
        0: None,
        1: lambda arrays, meta: ({"b": arrays["a"]}, meta | {"steps": [1]}),
        2: lambda arrays, meta: ({"b": -arrays["b"]}, meta | {"steps": [*meta["steps"], 2]}),
    }
    arrays, meta = load_arrays(stored, "thing", 3, migrations)
    assert (arrays["b"].tolist(), meta) == ((-ARRAYS["a"]).tolist(), {"name": "中", "steps": [1, 2]})


def test_no_flipped_bit_changes_what_is_read(stored, tmp_path):
    data = stored.read_bytes()
    for at in range(len(data)):
        (tmp_path / f"{at}").write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        with suppress(lw.FileError):
            arrays, meta = load_arrays(tmp_path / f"{at}", "thing", 1)
            np.testing.assert_equal((arrays, meta), (ARRAYS, {"name": "中"}))


def test_the_checksum_allows_whatever_json_turns_into_something_else(tmp_path):
    save_arrays(tmp_path / "file", "thing", 1, {}, {"table": {10: (1, 2), 9: -np.inf}})
    assert load_arrays(tmp_path / "file", "thing", 1)[1] == {"table": {"10": [1, 2], "9": -np.inf}}


def test_a_file_cut_anywhere_is_refused(stored, tmp_path):
    data = stored.read_bytes()
    for length in range(len(data)):
        (tmp_path / f"{length}").write_bytes(data[:length])
        with pytest.raises(lw.FileError):
            load_arrays(tmp_path / f"{length}", "thing", 1)
