"""The CPU form of `ops.interpolation.blend`. XLA's scatter would make its gradient slow."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops.clouds import gather
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.arrays import Indices, Matrix, Weights, clear
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned


@jax.custom_vjp
def blend(
    features: Float[Array, "b n c"], indices: Int[Array, "b m k"], weights: Float[Array, "b m k"]
) -> Float[Array, "b m c"]:
    shape = indices.shape[1], features.shape[2]
    return bridge.run(_collect, [features, indices, weights], [(shape, jnp.float32)])[0]


def _forward(*arguments: Array) -> tuple[Array, Any]:
    return blend(*arguments), arguments


def _backward(residuals: Any, d_blended: Array) -> Any:
    features, indices, weights = residuals
    outputs = [(features.shape[1:], jnp.float32)]
    (d_features,) = bridge.run(_spread, [d_blended, indices, weights], outputs)
    return d_features, None, jnp.sum(gather(features, indices) * d_blended[:, :, None], axis=-1)


blend.defvjp(_forward, _backward)


@compiled
def _collect(features: Matrix, indices: Indices, weights: Weights, blended: Matrix) -> None:
    clear(blended)
    for row in range(len(indices)):
        for slot in range(indices.shape[1]):
            _add_row(blended, row, features, indices[row, slot], weights[row, slot])


@compiled
def _spread(d_blended: Matrix, indices: Indices, weights: Weights, d_features: Matrix) -> None:
    clear(d_features)
    for row in range(len(indices)):
        for slot in range(indices.shape[1]):
            _add_row(d_features, indices[row, slot], d_blended, row, weights[row, slot])


@compiled
def _add_row(target: Matrix, to: int, source: Matrix, row: int, weight: float) -> None:
    for column in range(target.shape[1]):
        target[unsigned(to), column] += weight * source[unsigned(row), column]
