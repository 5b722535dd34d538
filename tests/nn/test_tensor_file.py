import json

import pytest
import safetensors.torch
import torch

import latticework as lw
from latticework.nn.tensor_file import add_checksum, load_tensors, save_tensors, verify_checksums

TENSORS = {
    "weights": torch.arange(1.0, 301.0).view(20, 15).T,
    "halves": torch.ones(3, dtype=torch.bfloat16),
    "step": torch.tensor(4),
    "none": torch.empty(0),
}


def zero_a_third(path):
    content = path.read_bytes()
    third = len(content) // 3
    path.write_bytes(content[:third] + bytes(third) + content[2 * third :])


@pytest.mark.parametrize(
    "damage", [zero_a_third, lambda path: path.write_bytes(path.read_bytes().replace(b"8000", b"9000"))]
)
def test_damage_to_the_tensors_or_the_header_is_named(tmp_path, damage):
    save_tensors(path := tmp_path / "file", "toy", 1, TENSORS, {"rate": 8000})
    tensors, meta = load_tensors(path, "toy", 1)
    torch.testing.assert_close(tensors, TENSORS)
    assert meta == {"rate": 8000, "kind": "toy", "version": 1}
    damage(path)
    with pytest.raises(lw.FileError, match="damaged"):
        load_tensors(path, "toy", 1)


def test_an_older_version_with_no_checksum_goes_through_its_migrations(tmp_path):
    header = {"latticework": json.dumps({"kind": "toy", "version": 1})}
    safetensors.torch.save_file({"old": torch.ones(2)}, path := tmp_path / "file", header)
    migrations = {
        1: lambda tensors, meta: ({"new": tensors["old"]}, meta),
        2: lambda tensors, meta: (tensors, meta | {"rate": 8000}),
    }
    tensors, meta = load_tensors(path, "toy", 3, migrations)
    assert (list(tensors), meta["rate"]) == (["new"], 8000)


def test_weights_for_transformers_are_checked_once_they_have_a_checksum(tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file({"weights": torch.ones(300)}, path, {"format": "pt"})
    verify_checksums(tmp_path)
    add_checksum(path)
    verify_checksums(tmp_path)
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata()["format"] == "pt"
    zero_a_third(path)
    with pytest.raises(lw.FileError, match="damaged"):
        verify_checksums(tmp_path)
