"""Decoding graphs on disk."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from latticework._runtime.files import StrPath
from latticework._runtime.store import load_arrays, save_arrays
from latticework.errors import FileError, LatticeworkError
from latticework.graph.decoding import DecodingGraph
from latticework.graph.layout import ARC, STATE
from latticework.vocabulary import Vocabulary

_KIND, _VERSION = "decoding graph", 1


def save_graph(graph: DecodingGraph, path: StrPath) -> None:
    arrays = {
        "states": graph.states.view(np.int32),
        "arcs": graph.arcs.view(np.int32),
        "roles": graph.roles,
        "loops": graph.loops,
    } | ({} if graph.merged is None else {"merged": graph.merged})
    about = {
        "model": graph.model,
        "start": graph.start,
        "acoustic_scale": float(graph.acoustic_scale),
        "breadth": graph.breadth,
        "tokens": graph.vocabulary and graph.vocabulary.tokens,
        "blank": graph.blank,
        "words": graph.words,
        "model_name": graph.model_name,
    }
    save_arrays(path, _KIND, _VERSION, arrays, about | {"checksum": _checksum(arrays, about)})


def load_graph(path: StrPath) -> DecodingGraph:
    arrays, about = load_arrays(path, _KIND, _VERSION)
    try:
        if about.pop("checksum") != _checksum(arrays, about):
            raise LatticeworkError("its checksum does not match")
        graph = DecodingGraph(
            states=arrays["states"].reshape(-1).view(STATE),
            arcs=arrays["arcs"].reshape(-1).view(ARC),
            roles=arrays["roles"],
            start=int(about["start"]),
            words=tuple(map(str, about["words"])),
            model=about["model"],
            loops=arrays["loops"].reshape(-1).astype(np.float32),
            acoustic_scale=about["acoustic_scale"],
            vocabulary=Vocabulary(about["tokens"], about["blank"]) if about["tokens"] else None,
            breadth=about["breadth"],
            merged=arrays.get("merged"),
            model_name=str(about.get("model_name", "")),
        )
        graph.validate()
    except (LatticeworkError, LookupError, ValueError, TypeError, OverflowError) as error:
        cause = error if isinstance(error, LatticeworkError) else "a part of it is missing"
        raise FileError(path, f"the {_KIND} file is damaged ({cause}); compile it again") from error
    return graph


def _checksum(arrays: Mapping[str, np.ndarray], about: Mapping[str, Any]) -> int:
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    checksum = zlib.crc32(json.dumps([layout, about]).encode())
    for array in arrays.values():
        checksum = zlib.crc32(array.data, checksum)
    return checksum
