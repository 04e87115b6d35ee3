"""The CPU form of `ops.fused.maxima.neighbor_maximum`, which stores no row for each slot."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from pcnets.ops.clouds import pad_to
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.arrays import Indices, Matrix, clear
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned
from pcnets.ops.cpu.runtime.simd import LANES, load, splat, store, where, whole_vectors

_NONE = -1  # The index in an empty slot, and the source of an empty group's maximum.


@jax.custom_vjp
def maximum(values: Float[Array, "b n c"], indices: Int[Array, "b m k"]) -> Float[Array, "b m c"]:
    """Max-pools the rows of `values` that each group lists."""
    return _forward(values, indices)[0]


def _forward(values: Array, indices: Array) -> tuple[Array, Any]:
    width = values.shape[2]
    shape = indices.shape[1], whole_vectors(width)
    maxima, sources = bridge.run(
        _pool, [pad_to(values, 2, shape[1]), indices], [(shape, jnp.float32), (shape, jnp.int32)]
    )
    return maxima[..., :width], (values[..., :0], sources)


def _backward(residuals: Any, d_maxima: Array) -> Any:
    rows, sources = residuals
    outputs = [((rows.shape[1], d_maxima.shape[2]), jnp.float32)]
    return bridge.run(_scatter_gradient, [d_maxima, sources], outputs)[0], None


maximum.defvjp(_forward, _backward)


@compiled
def _pool(values: Matrix, indices: Indices, maxima: Matrix, sources: Indices) -> None:
    for group in range(len(indices)):
        for column in range(0, maxima.shape[1], LANES):
            best, source, running = splat(-np.inf), splat(_NONE), splat(0.0)
            for slot in range(indices.shape[1]):
                point = indices[group, slot]
                if point != _NONE:
                    value = load(values, point, column)
                    source = where(value > best, splat(point), source)
                    best = where(value > best, value, best)
                    running = running + value
            # The sum is zero for an empty group, and shows a NaN, which loses every comparison.
            best = where(best > splat(-np.inf), best, running)
            store(maxima, group, column, where(running == running, best, running))
            store(sources, group, column, source)


@compiled
def _scatter_gradient(d_maxima: Matrix, sources: Indices, d_values: Matrix) -> None:
    clear(d_values)
    for group in range(len(d_maxima)):
        for channel in range(d_maxima.shape[1]):
            point = sources[group, channel]
            if point != _NONE:
                d_values[unsigned(point), channel] += d_maxima[group, channel]
