"""The rules for primitives that compute: element by element, reductions and products.

A rule takes the graph, the result's shape and type, the operands and the primitive's parameters.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.inference.onnx.graph import Graph, Value, held_as

type Rule = Callable[..., str]

_WORD = 0xFFFFFFFF
_ALIKE = {
    "abs": "Abs", "cos": "Cos", "div": "Div", "eq": "Equal", "erf": "Erf", "exp": "Exp",
    "floor": "Floor", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "log": "Log",
    "logistic": "Sigmoid", "lt": "Less", "max": "Max", "min": "Min", "neg": "Neg", "pow": "Pow",
    "sign": "Sign", "sin": "Sin", "sqrt": "Sqrt", "tanh": "Tanh",
}  # fmt: skip


def _alike(operator: str) -> Rule:
    return lambda graph, _, *operands, **__: graph(operator, *operands)


def _wrapping(operator: str) -> Rule:
    """Returns the rule of an operator whose result in uint32 wraps around."""

    def rule(graph: Graph, result: Any, *operands: Value, **_: Any) -> str:
        name = graph(operator, *operands)
        return graph("BitwiseAnd", name, _WORD) if result.dtype == np.uint32 else name

    return rule


def _logical(operator: str) -> Rule:
    def rule(graph: Graph, result: Any, *operands: Value) -> str:
        if result.dtype == bool:
            return graph(operator, *operands)
        return _wrapping(f"Bitwise{operator}")(graph, result, *operands)

    return rule


def _shift(operator: str) -> Rule:
    def rule(graph: Graph, result: Any, x: Value, bits: Value) -> str:
        if result.dtype != np.uint32:
            raise UsageError(
                f"the network shifts {result.dtype}, which pcnets cannot write as ONNX"
            )
        return _wrapping(operator)(graph, result, x, graph("Gather", 1 << np.arange(32), bits))

    return rule


def _population_count(graph: Graph, _: Any, x: Value) -> str:
    """Adds neighbouring groups of bits, which double in width."""
    sums = x.name
    for shift, mask in (1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F):
        low, high = (
            graph("BitwiseAnd", each, mask) for each in (sums, graph("Div", sums, 1 << shift))
        )
        sums = graph("Add", low, high)
    return graph("Mod", sums, 255)  # Which is the sum of its bytes.


def _bitcast(graph: Graph, result: Any, x: Value, **_: Any) -> str:
    """Puts together the bits of a float32 from its sign, its exponent and its fraction."""
    if (x.dtype, result.dtype) != (np.float32, np.uint32):
        raise UsageError(
            f"the network reads the bits of {x.dtype}, which pcnets cannot write as ONNX"
        )
    powers, size = np.exp2(np.arange(-126, 128)).astype(np.float32), graph("Abs", x)
    exponent = graph("Expand", 0, x.shape)  # Its place among the powers, by bisection.
    for step in 1 << np.arange(8)[::-1]:
        higher = graph("Min", graph("Add", exponent, step), len(powers) - 1)
        fits = graph("GreaterOrEqual", size, graph("Gather", powers, higher))
        exponent = graph("Where", fits, higher, exponent)
    fraction = graph("Min", graph("Div", size, graph("Gather", powers, exponent)), np.float32(2))
    fraction = graph.cast(graph("Mul", fraction, np.float32(1 << 23)), np.int64)
    sign = graph("Where", graph("Less", x, np.float32(0)), 1 << 31, 0)
    return graph("Add", graph("Add", graph("Mul", exponent, 1 << 23), fraction), sign)


def _select(graph: Graph, result: Any, which: Value, otherwise: Value, then: Value) -> str:
    if result.dtype == bool:
        return graph("Or", graph("And", which, then), graph("And", graph("Not", which), otherwise))
    return graph("Where", which, then, otherwise)


def _convert(graph: Graph, result: Any, x: Value, **_: Any) -> str:
    name = graph.cast(x, result.dtype)
    return (
        graph("BitwiseAnd", name, _WORD) if result.dtype == np.uint32 and x.dtype != bool else name
    )


def _power(graph: Graph, result: Any, x: Value, *, y: int = 2) -> str:
    one = np.ones((), held_as(result.dtype))
    product = functools.reduce(
        functools.partial(graph, "Mul"), [x.name] * abs(y) or [graph("Expand", one, x.shape)]
    )
    return graph("Reciprocal", product) if y < 0 else product


def _numbers(graph: Graph, x: Value) -> str:
    return graph.cast(x, np.int32) if x.dtype == bool else x.name


def _reduction(operator: str) -> Rule:
    def rule(graph: Graph, result: Any, x: Value, *, axes: Sequence[int], **_: Any) -> str:
        name = graph(operator, _numbers(graph, x), axes, keepdims=0, noop_with_empty_axes=1)
        return _convert(graph, result, Value(name, result.shape, np.dtype(np.int64)))

    return rule


def _place_of(operator: str) -> Rule:
    def rule(graph: Graph, result: Any, x: Value, *, axes: Sequence[int], **_: Any) -> str:
        places = graph(operator, _numbers(graph, x), axis=int(axes[0]), keepdims=0)
        return graph.cast(places, result.dtype)

    return rule


def _product(
    graph: Graph, result: Any, x: Value, y: Value, *, dimension_numbers: Any, **_: Any
) -> str:
    """Writes any contraction as a product of batched matrices."""
    if not math.prod(x.shape):
        return graph("Expand", np.zeros((), result.dtype), result.shape)
    matrices = []
    for operand, summed, batch in zip((x, y), *dimension_numbers, strict=True):
        free = [axis for axis in range(len(operand.shape)) if axis not in (*summed, *batch)]
        groups = (batch, summed, free) if matrices else (batch, free, summed)
        sizes = [math.prod(operand.shape[axis] for axis in group) for group in groups]
        moved = graph.transpose(operand, [axis for group in groups for axis in group])
        matrices.append(graph.reshape(moved, sizes if batch else sizes[1:]))
    return graph.reshape(graph("MatMul", *matrices), result.shape)


RULES: dict[str, Rule] = {
    **{primitive: _alike(operator) for primitive, operator in _ALIKE.items()},
    **{name.lower(): _wrapping(name) for name in ("Add", "Sub", "Mul")},
    **{name.lower(): _logical(name) for name in ("And", "Or", "Xor", "Not")},
    "argmax": _place_of("ArgMax"),
    "argmin": _place_of("ArgMin"),
    "bitcast_convert_type": _bitcast,
    "convert_element_type": _convert,
    "cumsum": lambda graph, _, x, *, axis, reverse: graph("CumSum", x, axis, reverse=reverse),
    "dot_general": _product,
    "expm1": lambda graph, _, x, **__: graph("Sub", graph("Exp", x), np.ones((), x.dtype)),
    "integer_pow": _power,
    "is_finite": lambda graph, _, x: graph("Less", graph("Abs", x), np.array(np.inf, x.dtype)),
    "log1p": lambda graph, _, x, **__: graph("Log", graph("Add", x, np.ones((), x.dtype))),
    "ne": lambda graph, _, x, y: graph("Not", graph("Equal", x, y)),
    "population_count": _population_count,
    "reduce_and": _reduction("ReduceMin"),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_or": _reduction("ReduceMax"),
    "reduce_sum": _reduction("ReduceSum"),
    "rem": lambda graph, _, x, y: graph("Mod", x, y, fmod=1),
    "rsqrt": lambda graph, _, x, **__: graph("Reciprocal", graph("Sqrt", x)),
    "select_n": _select,
    "shift_left": _shift("Mul"),
    "shift_right_logical": _shift("Div"),
    "square": _power,
}
