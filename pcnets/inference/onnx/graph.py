"""An ONNX graph under construction, whose values know their shapes and types."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper


class Value(NamedTuple):
    """A tensor of the graph, with the shape and the type that it has in JAX."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


def held_as(dtype: DTypeLike) -> np.dtype:
    """Returns the type in the graph. Runtimes have few kernels for unsigned integers."""
    return np.dtype(np.int64 if np.dtype(dtype) == np.uint32 else dtype)


class Graph:
    """Collects nodes. A loop's body is a graph of its own, which draws on its parent's names."""

    def __init__(self, names: Iterator[str] | None = None) -> None:
        self.names = names or (f"v{number}" for number in itertools.count())
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node with one output, and returns its name."""
        return self.node(operator, inputs, 1, **attributes)[0]

    def node(
        self, operator: str, inputs: Sequence[Any], count: int, **attributes: Any
    ) -> list[str]:
        """Adds a node. An input is a value, a name, or a constant, by default in int64."""
        names = list(itertools.islice(self.names, count))
        self._nodes.append(
            helper.make_node(operator, list(map(self.name, inputs)), names, **attributes)
        )
        return names

    def name(self, given: Any) -> str:
        if isinstance(given, Value | str):
            return given.name if isinstance(given, Value) else given
        return self.constant(np.asarray(given, getattr(given, "dtype", np.int64))).name

    def constant(self, given: ArrayLike) -> Value:
        array = np.asarray(given)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            held = array.astype(held_as(array.dtype))
            self._constants[key] = numpy_helper.from_array(held, next(self.names))
        return Value(self._constants[key].name, array.shape, array.dtype)

    def cast(self, given: Any, dtype: DTypeLike) -> str:
        return self("Cast", given, to=helper.np_dtype_to_tensor_dtype(held_as(dtype)))

    def reshape(self, given: Any, shape: Sequence[int]) -> str:
        return self("Reshape", given, shape)

    def transpose(self, given: Any, order: Sequence[int]) -> str:
        is_kept = list(order) == sorted(order)
        return self.name(given) if is_kept else self("Transpose", given, perm=list(map(int, order)))

    def finished(self, inputs: Sequence[Value], outputs: dict[str, Value]) -> onnx.GraphProto:
        """Returns the graph, with its outputs under the given names."""
        renaming = [helper.make_node("Identity", [x.name], [name]) for name, x in outputs.items()]
        return helper.make_graph(
            self._nodes + renaming,
            next(self.names),
            list(map(_declared, inputs)),
            [_declared(value._replace(name=name)) for name, value in outputs.items()],
            list(self._constants.values()),
        )


def _declared(value: Value) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(held_as(value.dtype))
    return helper.make_tensor_value_info(value.name, kind, value.shape)
