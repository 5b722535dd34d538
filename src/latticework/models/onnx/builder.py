"""Writing an ONNX graph from a model's weights, a layer at a time, so that memory holds only one."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import ml_dtypes  # noqa: F401 (lets NumPy read bfloat16)
import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors import SafetensorError, safe_open

from latticework.errors import FileError
from latticework.models import SAFETENSORS
from latticework.models.hub import progress_bar
from latticework.models.onnx.layers import Arithmetic
from latticework.models.onnx.runtime import GRAPH, WEIGHTS

_OPSETS = {"": 20, "com.microsoft": 1}
_INLINE_BYTES = 1024
_ALIGNMENT = 64


def write_graph(
    target: Path,
    name: str,
    folder: Path,
    arithmetic: Arithmetic,
    outputs: Callable[["Builder"], list["Value"]],
) -> None:
    """Fill `target` with the graph that `outputs` builds from the weights in `folder`."""
    logging.getLogger("latticework").warning("Preparing %s. Later runs skip this.", name)
    with (target / WEIGHTS).open("wb") as file, progress_bar() as bar:
        track = functools.partial(bar.track, description="Preparing")
        graph = Builder(file, arithmetic, folder / SAFETENSORS, track)
        try:
            (target / GRAPH).write_bytes(graph.serialized(*outputs(graph)))
        except (SafetensorError, KeyError, TypeError, ValueError, IndexError) as error:
            advice = "; delete the folder, and it is downloaded again" * (folder.parent.name == "snapshots")
            raise FileError(folder, f"the model's files are damaged ({error}){advice}") from error


class Value:
    """A tensor of the graph. Its operators add nodes."""

    def __init__(self, graph: "Builder", name: str) -> None:
        self.graph, self.name = graph, name

    def __add__(self, other: Any) -> "Value":
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph.op("Sub", self, other)

    def __mul__(self, other: Any) -> "Value":
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Any) -> "Value":
        """Rounds down if both are integers."""
        return self.graph.op("Div", self, other)

    def __matmul__(self, other: Any) -> "Value":
        return self.graph.op("MatMul", self, other)

    def size(self, axis: int = 0) -> "Value":
        """int64 [1]."""
        return self.graph.op("Shape", self, start=axis, end=axis + 1)

    def reshape(self, *sizes: "int | Value") -> "Value":
        """0 keeps the size of that axis."""
        return self.graph.op("Reshape", self, self.graph.integers(*sizes))

    def transpose(self, *axes: int) -> "Value":
        return self.graph.op("Transpose", self, perm=axes)

    def slice(self, start: "int | Value", end: "int | Value", axis: int = 0, step: int = 1) -> "Value":
        return self.graph.op("Slice", self, *map(self.graph.integers, (start, end, axis, step)))


class Builder:
    """Collects nodes, and writes constants to `file` as they come. `track` shows the progress over blocks."""

    def __init__(
        self,
        file: IO[bytes],
        arithmetic: Arithmetic,
        safetensors: Path | None = None,
        track: Callable[[range], Iterable[int]] = iter,
    ) -> None:
        self._file, self.arithmetic, self._safetensors, self._track = file, arithmetic, safetensors, track
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._names = (f"t{number}" for number in itertools.count())
        self._inputs: list[onnx.ValueInfoProto] = []

    @functools.cached_property
    def input(self) -> Value:
        """Features [T, F]."""
        return self.feed("input", 2)

    def feed(self, name: str, axes: int, dtype: type = np.float32) -> Value:
        """An input of the graph."""
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, [None] * axes))
        return Value(self, name)

    def each_block(self, count: int) -> Iterable[int]:
        return self._track(range(count))

    def weight(self, name: str) -> np.ndarray:
        """As float32. The file is mapped anew, or all of it would come to count as this process's memory."""
        with safe_open(self._safetensors, "numpy") as stored:
            return stored.get_tensor(name).astype(np.float32, copy=False)

    def layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Its weight, and its bias, which is 0 if none is stored."""
        weight = self.weight(f"{name}.weight")
        with safe_open(self._safetensors, "numpy") as stored:
            has_bias = f"{name}.bias" in stored.keys()  # noqa: SIM118 (it is no mapping)
        return weight, self.weight(f"{name}.bias") if has_bias else np.zeros(len(weight), np.float32)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node. An input is a `Value`, a constant, or None for one that is left out."""
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, outputs: int, kind: str, *inputs: Any, **attributes: Any) -> list[Value]:
        """`op` for a node with several outputs. A `kind` that begins with a dot is ONNX Runtime's own."""
        given = ["" if each is None else self.constant(each).name for each in inputs]
        names = [*itertools.islice(self._names, outputs)]
        domain = "com.microsoft" if kind.startswith(".") else None
        self._nodes.append(helper.make_node(kind.lstrip("."), given, names, domain=domain, **attributes))
        return [Value(self, name) for name in names]

    def for_each(self, items: Value, body: Callable[[Value], Value]) -> Value:
        """Stack what `body` makes of each float32 item along the first axis, one item at a time."""
        outer, self._nodes, item = self._nodes, [], Value(self, next(self._names))
        result = body(item)
        inner, self._nodes = helper.make_graph(self._nodes, "item", _floats(item), _floats(result)), outer
        return self.op("Scan", items, body=inner, num_scan_inputs=1)

    def constant(self, value: Any) -> Value:
        """Floats become float32. A `Value` is returned."""
        if isinstance(value, Value):
            return value
        array, name = np.asarray(value), next(self._names)
        array = np.asarray(array, np.float32 if array.dtype == np.float64 else None, order="C")
        if array.nbytes <= _INLINE_BYTES:
            tensor = numpy_helper.from_array(array, name)
        else:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=kind, data_location="EXTERNAL")
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
            for key, place in {
                "location": WEIGHTS,
                "offset": self._file.tell(),
                "length": array.nbytes,
            }.items():
                tensor.external_data.add(key=key, value=str(place))
            self._file.write(array.data)
        self._constants.append(tensor)
        return Value(self, name)

    def integers(self, *values: int | Value) -> Value:
        """int64 [N], from numbers and from sizes."""
        if not any(isinstance(each, Value) for each in values):
            return self.constant(np.array(values, np.int64))
        parts = [each if isinstance(each, Value) else np.array([each], np.int64) for each in values]
        return self.op("Concat", *parts, axis=0) if len(parts) > 1 else self.constant(parts[0])

    def serialized(self, *outputs: Value) -> bytes:
        """The graph from its inputs to these values, which are float32."""
        graph = helper.make_graph(self._nodes, "network", self._inputs, _floats(*outputs), self._constants)
        versions = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString()


def _floats(*values: Value) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(each.name, onnx.TensorProto.FLOAT, None) for each in values]
