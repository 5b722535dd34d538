"""Safetensors files that state their kind and version, have a checksum, and are never half-written."""

import json
import os
from collections.abc import Mapping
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
    _write(path, packed, {**meta, "kind": kind, "version": version})


def load_tensors(
    path: Path, kind: str, version: int, migrations: Migrations[Tensor] | None = None
) -> Content[Tensor]:
    """The tensors and `meta`, as format `version` has them. They are copies, so the file may be replaced."""
    tensors, meta = _read(path, kind)
    if meta.get("kind") != kind or not isinstance(meta.get("version"), int):
        raise FileError(path, f"it is not a {kind}")
    upgrade = migration(path, kind, meta["version"], version, migrations)
    return upgrade({name: tensor.clone() for name, tensor in tensors.items()}, meta)


def add_checksum(path: Path) -> None:
    """To a file that transformers wrote. It lies in the header, so that saving the model anew drops it."""
    _write(path, safetensors.torch.load(path.read_bytes()), {}, format="pt")


def verify_checksums(folder: Path) -> None:
    """Of the weights of a Hugging Face model, if they have one."""
    for path in folder.glob("model*.safetensors"):
        _read(path, "model")


def _write(path: Path, tensors: dict[str, Tensor], meta: dict[str, Any], **header: str) -> None:
    header |= {_OURS: json.dumps(meta | {"checksum": _checksum(tensors, meta)})}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, header))
        file.flush()
        os.fsync(file.fileno())  # days of training must outlast a power cut


def _read(path: Path, kind: str) -> Content[Tensor]:
    """The tensors map the file. One from the first release, or from another program, has no checksum."""
    try:
        with blame(path), safetensors.safe_open(path, "pt") as file:
            meta = {**json.loads((file.metadata() or {}).get(_OURS, "{}"))}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if "checksum" in meta and meta.pop("checksum") != _checksum(tensors, meta):
            raise ValueError("the checksum differs")
    except (safetensors.SafetensorError, TypeError, ValueError) as error:
        raise FileError(path, f"it is damaged, or is not a {kind}") from error
    return tensors, meta


def _checksum(tensors: Mapping[str, Tensor], meta: Mapping[str, Any]) -> int:
    """Over their bytes, since NumPy has no bfloat16."""
    flat = {name: each.as_strided([each.numel()], [1]) for name, each in tensors.items()}
    return checksum({name: each.view(torch.uint8).numpy() for name, each in flat.items()}, meta)
