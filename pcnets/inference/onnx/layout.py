"""The rules for primitives that only move values: shapes, slices, gathers and sorts.

They take what those of `arithmetic` take.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from pcnets._base.errors import UsageError
from pcnets.inference.onnx.graph import Graph, Value, held_as


def _unchanged(_: Graph, __: Any, *operands: Value, **___: Any) -> list[str]:
    return [each.name for each in operands]


def _reshape(graph: Graph, result: Any, x: Value, *, dimensions: Any, **_: Any) -> str:
    return graph.reshape(graph.transpose(x, dimensions or ()), result.shape)


def _broadcast(graph: Graph, result: Any, x: Value, *, broadcast_dimensions: Any, **_: Any) -> str:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    shape = tuple(sizes.get(axis, 1) for axis in range(len(result.shape)))
    name = graph.reshape(x, shape)
    return name if shape == result.shape else graph("Expand", name, result.shape)


def _iota(graph: Graph, result: Any, *, dimension: int, **_: Any) -> str:
    steps = graph.constant(np.arange(result.shape[dimension], dtype=result.dtype))
    return _broadcast(graph, result, steps, broadcast_dimensions=[dimension])


def _concatenate(graph: Graph, _: Any, *operands: Value, dimension: int) -> str:
    return graph("Concat", *(each for each in operands if each.shape[dimension]), axis=dimension)


def _stack(graph: Graph, _: Any, *operands: Value, axis: int) -> str:
    return graph("Concat", *(graph("Unsqueeze", each, [axis]) for each in operands), axis=axis)


def _unstack(graph: Graph, _: Any, x: Value, *, axis: int) -> list[str]:
    return [graph("Gather", x, place, axis=axis) for place in range(x.shape[axis])]


def _split(graph: Graph, _: Any, x: Value, *, sizes: Sequence[int], axis: int) -> list[str]:
    return graph.node("Split", [x, sizes], len(sizes), axis=axis)


def _slice(
    graph: Graph, _: Any, x: Value, *, start_indices: Any, limit_indices: Any, strides: Any
) -> str:
    axes = range(len(x.shape))
    return graph("Slice", x, start_indices, limit_indices, axes, strides or [1] * len(axes))


def _reverse(graph: Graph, _: Any, x: Value, *, dimensions: Sequence[int]) -> str:
    back = [-1] * len(dimensions)
    return graph("Slice", x, back, [-x.shape[axis] - 1 for axis in dimensions], dimensions, back)


def _pad(graph: Graph, _: Any, x: Value, fill: Value, *, padding_config: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    if any(between):
        raise UsageError("the network pads between values, which pcnets cannot write as ONNX")
    return graph("Pad", x, [*before, *after], fill) if any(before + after) else x.name


def _gather(
    graph: Graph,
    result: Any,
    x: Value,
    indices: Value,
    *,
    dimension_numbers: Any,
    slice_sizes: Any,
    mode: Any,
    fill_value: Any,
    **_: Any,
) -> str:
    """Flattens the axes that are indexed into one, and gathers rows along that."""
    numbers, shape = dimension_numbers, indices.shape[:-1]
    # A slice of a whole axis can start only at zero.
    columns = {axis: n for n, axis in enumerate(numbers.start_index_map) if slice_sizes[axis] == 1}
    indexed = [*numbers.operand_batching_dims, *columns]
    rest = [axis for axis in range(len(x.shape)) if axis not in indexed]
    if any(
        slice_sizes[axis] != (1 if axis in indexed else size) for axis, size in enumerate(x.shape)
    ):
        raise UsageError("the network gathers windows, which pcnets cannot write as ONNX")

    clouds = np.zeros([1] * len(shape), np.int64)
    for axis, own in zip(
        numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True
    ):
        clouds = clouds * x.shape[axis] + np.indices(shape, sparse=True)[own]
    rows, given, inside = graph.name(clouds), graph.cast(indices, np.int64), graph.name(np.True_)
    for axis, column in columns.items():
        index = graph("Gather", given, column, axis=-1)
        clipped = graph("Clip", index, 0, x.shape[axis] - 1)
        rows = graph("Add", graph("Mul", rows, x.shape[axis]), clipped)
        inside = graph("And", inside, graph("Equal", index, clipped))
    width = math.prod(x.shape[axis] for axis in rest)
    table = graph.reshape(graph.transpose(x, indexed + rest), [-1, width])
    if mode == jax.lax.GatherScatterMode.FILL_OR_DROP:  # An index outside finds one more row.
        filler = np.full((1, width), fill_value, held_as(x.dtype))
        table, rows = graph("Concat", table, filler, axis=0), graph("Where", inside, rows, -1)

    order = [axis for axis in range(len(result.shape)) if axis not in numbers.offset_dims]
    order += numbers.offset_dims
    found = graph.reshape(graph("Gather", table, rows), [result.shape[axis] for axis in order])
    return graph.transpose(found, np.argsort(order).tolist())


def _sort(
    graph: Graph, result: Any, *operands: Value, dimension: int, num_keys: int, **_: Any
) -> list[str]:
    """Sorts by each key from the last to the first. ONNX's `TopK` keeps ties in their order."""
    names, size = [each.name for each in operands], [result.shape[dimension]]
    for key in reversed(range(num_keys)):
        order = graph.node("TopK", [names[key], size], 2, axis=dimension, largest=0)[1]
        names = [graph("GatherElements", name, order, axis=dimension) for name in names]
    return names


def _top_k(graph: Graph, _: Any, x: Value, *, k: int, axis: int = -1, **__: Any) -> list[str]:
    values, places = graph.node("TopK", [x, [k]], 2, axis=axis)
    return [values, graph.cast(places, np.int32)]


RULES: dict[str, Callable[..., str | list[str]]] = {
    **dict.fromkeys(("copy", "device_put", "optimization_barrier", "stop_gradient"), _unchanged),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "reshape": _reshape,
    "rev": _reverse,
    "slice": _slice,
    "sort": _sort,
    "split": _split,
    "squeeze": lambda graph, result, x, **_: graph.reshape(x, result.shape),
    "stack": _stack,
    "tile": lambda graph, _, x, *, reps: graph("Tile", x, reps),
    "top_k": _top_k,
    "transpose": lambda graph, _, x, *, permutation: graph.transpose(x, permutation),
    "unstack": _unstack,
}
