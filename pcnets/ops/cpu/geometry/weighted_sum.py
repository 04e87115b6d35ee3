"""The CPU form of `ops.interpolation.weighted_sum`. XLA's scatter would make its gradient slow."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops.clouds import gather
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.arrays import Indices, Matrix, Weights, clear
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned


@jax.custom_vjp
def weighted_sum(
    features: Float[Array, "b n c"], indices: Int[Array, "b m k"], weights: Float[Array, "b m k"]
) -> Float[Array, "b m c"]:
    """Returns, for each row of `indices`, the weighted sum of those rows of `features`."""
    shape = indices.shape[1], features.shape[2]
    return bridge.run(_gather_sums, [features, indices, weights], [(shape, jnp.float32)])[0]


def _forward(*arguments: Array) -> tuple[Array, Any]:
    return weighted_sum(*arguments), arguments


def _backward(residuals: Any, d_sums: Array) -> Any:
    features, indices, weights = residuals
    outputs = [(features.shape[1:], jnp.float32)]
    (d_features,) = bridge.run(_scatter_gradient, [d_sums, indices, weights], outputs)
    return d_features, None, jnp.sum(gather(features, indices) * d_sums[:, :, None], axis=-1)


weighted_sum.defvjp(_forward, _backward)


@compiled
def _gather_sums(features: Matrix, indices: Indices, weights: Weights, sums: Matrix) -> None:
    clear(sums)
    for row in range(len(indices)):
        for slot in range(indices.shape[1]):
            _add_row(sums, row, features, indices[row, slot], weights[row, slot])


@compiled
def _scatter_gradient(
    d_sums: Matrix, indices: Indices, weights: Weights, d_features: Matrix
) -> None:
    clear(d_features)
    for row in range(len(indices)):
        for slot in range(indices.shape[1]):
            _add_row(d_features, indices[row, slot], d_sums, row, weights[row, slot])


@compiled
def _add_row(target: Matrix, to: int, source: Matrix, row: int, weight: float) -> None:
    for column in range(target.shape[1]):
        target[unsigned(to), column] += weight * source[unsigned(row), column]
