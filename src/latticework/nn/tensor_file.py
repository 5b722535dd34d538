"""Safetensors files that state their kind and version, have a checksum, and are never half-written."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from latticework._runtime.files import atomic_write, blame
from latticework._runtime.store import Content, Migrations, checksum, migration
from latticework.errors import FileError

_OURS = "latticework"  # the entry of the header that holds our JSON


def save_tensors(
    path: Path, kind: str, version: int, tensors: Mapping[str, Any], meta: Mapping[str, Any]
) -> None:
    """Write tensors or arrays. `meta` is anything that JSON can hold."""
    packed = {name: torch.as_tensor(each).detach().cpu().contiguous() for name, each in tensors.items()}
    about = {**meta, "kind": kind, "version": version}
    header = {_OURS: json.dumps(about | {"checksum": _checksum(packed, about)})}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(packed, header))
        file.flush()
        os.fsync(file.fileno())  # days of training must outlast a power cut


def load_tensors(
    path: Path, kind: str, version: int, migrations: Migrations[Tensor] | None = None
) -> Content[Tensor]:
    """The tensors and `meta`, as format `version` has them. They are copies, so the file may be replaced."""
    with _opened(path, kind) as file:
        meta = json.loads(file.metadata()[_OURS])
        if meta["kind"] != kind:
            raise FileError(path, f"it is a {meta['kind']}, not a {kind}")
        upgrade = migration(path, kind, meta["version"], version, migrations)
        tensors = {name: tensor.clone() for name, tensor in _tensors(file).items()}
        _verify(tensors, meta)
        return upgrade(tensors, meta)


def add_checksum(path: Path) -> None:
    """To a file that transformers wrote. It lies in the header, so that saving the model anew drops it."""
    with _opened(path, "model") as file:
        tensors = {name: tensor.clone() for name, tensor in _tensors(file).items()}
        header = file.metadata() | {_OURS: json.dumps({"checksum": _checksum(tensors, {})})}
    with atomic_write(path) as new:
        new.write(safetensors.torch.save(tensors, header))


def verify_checksums(folder: Path) -> None:
    """Of the weights of a Hugging Face model, if they have one."""
    for path in folder.glob("model*.safetensors"):
        with _opened(path, "model") as file:
            if ours := (file.metadata() or {}).get(_OURS):
                _verify(_tensors(file), json.loads(ours))


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    try:
        with blame(path), safetensors.safe_open(path, "pt") as file:
            yield file
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FileError(path, f"it is damaged, or is not a {kind}") from error


def _tensors(file: Any) -> dict[str, Tensor]:
    return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def _verify(tensors: Mapping[str, Tensor], meta: dict[str, Any]) -> None:
    """Takes the checksum out of `meta`. The first release stored none."""
    if "checksum" in meta and meta.pop("checksum") != _checksum(tensors, meta):
        raise ValueError("the checksum differs")


def _checksum(tensors: Mapping[str, Tensor], meta: Mapping[str, Any]) -> int:
    """Over their bytes, since NumPy has no bfloat16."""
    flat = {name: each.as_strided([each.numel()], [1]) for name, each in tensors.items()}
    return checksum({name: each.view(torch.uint8).numpy() for name, each in flat.items()}, meta)
