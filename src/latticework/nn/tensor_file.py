"""Safetensors files that state their kind and version, and are never half-written."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from latticework._runtime.files import atomic_write, blame
from latticework.errors import FileError


def save_tensors(
    path: Path, kind: str, version: int, tensors: Mapping[str, Tensor], meta: Mapping[str, Any]
) -> None:
    """`meta` is anything that JSON can hold."""
    header = {"latticework": json.dumps({**meta, "kind": kind, "version": version})}
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(packed, header))
        file.flush()
        os.fsync(file.fileno())  # days of training must outlast a power cut


def load_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Copies, so that the file may be replaced while they are in use."""
    try:
        with blame(path), safetensors.safe_open(path, "pt") as file:
            meta = json.loads(file.metadata()["latticework"])
            if meta["kind"] != kind:
                raise FileError(path, f"it is a {meta['kind']}, not a {kind}")
            if meta["version"] != version:
                raise FileError(path, f"its format has version {meta['version']}, and {version} is needed")
            return {name: file.get_tensor(name).clone() for name in file.keys()}, meta  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FileError(path, f"it is damaged, or is not a {kind}") from error
