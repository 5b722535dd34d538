import numpy as np
import pytest

import latticework as lw
from latticework._runtime.store import load_arrays, save_arrays

ARRAYS = {"a": np.arange(6.0).reshape(2, 3).T, "flags": np.array([True]), "none": np.empty((0, 4), np.int32)}


@pytest.fixture
def stored(tmp_path):
    save_arrays(tmp_path / "file", "thing", 1, ARRAYS, {"name": "中"})
    return tmp_path / "file"


def test_round_trip(stored):
    arrays, meta = load_arrays(stored, "thing", 1)
    assert meta == {"name": "中"}
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


def test_another_kind_or_version_is_named(stored):
    with pytest.raises(lw.FileError, match="holds a thing, not a graph"):
        load_arrays(stored, "graph", 1)
    with pytest.raises(lw.FileError, match="format 1, and this release reads format 2"):
        load_arrays(stored, "thing", 2)


def test_a_file_cut_anywhere_is_refused(stored, tmp_path):
    data = stored.read_bytes()
    for length in range(len(data)):
        (tmp_path / "cut").write_bytes(data[:length])
        with pytest.raises(lw.FileError):
            load_arrays(tmp_path / "cut", "thing", 1)
