"""Walks a jaxpr, with its calls and loops, and writes each primitive by its rule."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from jax.interpreters import partial_eval
from onnx import helper

from pcnets._base.errors import UsageError
from pcnets.inference.onnx import arithmetic, layout
from pcnets.inference.onnx.graph import Graph, Value

_OPSET = 18  # The first with bitwise operators.
_RULES: dict[str, Callable[..., str | list[str]]] = arithmetic.RULES | layout.RULES
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def to_onnx(
    function: Callable[..., Any],
    inputs: Mapping[str, np.ndarray],
    outputs: Sequence[str],
    metadata: Mapping[str, str],
) -> bytes:
    """Returns the ONNX file of a function, for arguments with the shapes and types of `inputs`.

    Raises:
        UsageError: If it uses a primitive that has no translation.
    """
    traced, graph = jax.make_jaxpr(function)(*inputs.values()), Graph()
    needed = partial_eval.dce_jaxpr(traced.jaxpr, True, instantiate=True)[0]
    arguments = [Value(name, array.shape, array.dtype) for name, array in inputs.items()]
    results = dict(zip(outputs, _translated(graph, needed, traced.consts, arguments), strict=True))
    model = helper.make_model_gen_version(
        graph.finished(arguments, results),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="pcnets",
    )
    helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


def _translated(
    graph: Graph, jaxpr: Any, constants: Sequence[Any], arguments: Sequence[Value]
) -> list[Value]:
    known = [*map(graph.constant, constants), *arguments]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], known, strict=True))

    def read(variable: Any) -> Value:
        dtype = variable.aval.dtype
        if isinstance(variable, Literal):
            return graph.constant(np.asarray(variable.val, dtype))
        return values[variable]

    for equation in jaxpr.eqns:
        names = _applied(graph, equation, list(map(read, equation.invars)))
        for variable, name in zip(equation.outvars, names, strict=True):
            values[variable] = Value(name, variable.aval.shape, variable.aval.dtype)
    return list(map(read, jaxpr.outvars))


def _applied(graph: Graph, equation: Any, operands: list[Value]) -> list[str]:
    name, results = equation.primitive.name, [each.aval for each in equation.outvars]
    if not any(math.prod(each.shape) for each in results):  # Runtimes stumble over empty tensors.
        return [graph.name(np.zeros(each.shape, each.dtype)) for each in results]
    if name in _CALLS:
        called = equation.params[_CALLS[name]]
        return [each.name for each in _translated(graph, called.jaxpr, called.consts, operands)]
    if name == "scan":
        return _loop(graph, operands, results, **equation.params)
    if name not in _RULES:
        raise UsageError(f"the network uses JAX's {name}, which pcnets cannot write as ONNX")
    names = _RULES[name](graph, results[0], *operands, **equation.params)
    return [names] if isinstance(names, str) else names


def _loop(
    graph: Graph,
    operands: list[Value],
    results: list[Any],
    *,
    jaxpr: Any,
    length: int,
    reverse: bool,
    **_: Any,
) -> list[str]:
    """Writes a scan. Its stacked operands and results are those with an axis more than inside."""
    if reverse:
        raise UsageError("the network uses a reversed scan, which pcnets cannot write as ONNX")
    whole = sum(len(x.shape) == aval.ndim for x, aval in zip(operands, jaxpr.in_avals, strict=True))
    carried = sum(x.ndim == aval.ndim for x, aval in zip(results, jaxpr.out_avals, strict=True))
    fixed, start, stacked = (
        operands[: whole - carried],
        operands[whole - carried : whole],
        operands[whole:],
    )

    body = Graph(graph.names)
    trip, going = (Value(next(body.names), (), np.dtype(dtype)) for dtype in (np.int64, bool))
    state = [each._replace(name=next(body.names)) for each in start]
    rows = [Value(body("Gather", each, trip), each.shape[1:], each.dtype) for each in stacked]
    outputs = [going, *_translated(body, jaxpr.jaxpr, jaxpr.consts, [*fixed, *state, *rows])]
    named = dict(zip(itertools.islice(body.names, len(outputs)), outputs, strict=True))
    finished = body.finished([trip, going, *state], named)
    return graph.node("Loop", [length, np.True_, *start], len(results), body=finished)
