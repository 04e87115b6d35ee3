"""The CPU form of `ops.dense._product`: the JAX side of `dense_kernels`."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops import sharding
from pcnets.ops.clouds import padded
from pcnets.ops.cpu import bridge, dense_kernels
from pcnets.ops.cpu.matmul import row_length
from pcnets.ops.cpu.simd import LANES, whole_vectors
from pcnets.ops.mlp import Statistics, row_count

_BLOCK_ROWS = 512


def product(
    values: Float[Array, "b n c"],
    affine: Float[Array, "3 c"],
    kernels: Float[Array, "axes c width"],
    biases: Float[Array, "axes width"],
    axes: Int[Array, "b n"],
    weights: Float[Array, "b n"],
) -> tuple[Float[Array, "b n width"], Statistics]:
    width = kernels.shape[2]
    inputs, outputs = map(whole_vectors, kernels.shape[1:])
    parts = _parts(axes.size, inputs)
    rows = parts, axes.size // parts
    products, sums = _product(
        padded(values, 2, inputs).reshape(*rows, inputs),
        padded(affine, 1, inputs),
        padded(padded(kernels, 1, inputs), 2, outputs),
        padded(biases, 1, outputs)[:, None],
        axes.reshape(rows),
        weights.reshape(rows),
    )
    statistics = Statistics.of_moments(*(sums[:, :width] / row_count(weights)), about=0.0)
    return products.reshape(*axes.shape, outputs)[..., :width], statistics


def _parts(rows: int, inputs: int) -> int:
    """Each part sums a gradient as large as the weights, so wide layers are cut into few."""
    wanted = 16 if rows >= 128 * inputs else 4 if rows >= 8 * inputs else 2
    return math.gcd(rows, wanted * sharding.device_count())


@jax.custom_vjp
def _product(
    values: Float[Array, "parts rows c"],
    affine: Float[Array, "3 c"],
    kernels: Float[Array, "axes c width"],
    biases: Float[Array, "axes 1 width"],
    axes: Int[Array, "parts rows"],
    weights: Float[Array, "parts rows"],
) -> tuple[Float[Array, "parts rows width"], Float[Array, "2 width"]]:
    """`maximum(values * gain + shift, floor)` by each row's kernel, and its sums and squares."""
    (_, rows, inputs), width = values.shape, kernels.shape[-1]
    products, sums, *_ = bridge.run(
        dense_kernels.product,
        [values, affine[None], axes, weights, kernels[None], biases[None]],
        [((rows, width), jnp.float32), ((2, width), jnp.float32), *_scratch(rows, inputs, width)],
    )
    return products, sums.sum(axis=0)


def _forward(*arguments: Array) -> tuple[Any, Any]:
    results: Any = _product(*arguments)
    return results, (*arguments, results[0])


def _backward(residuals: Any, cotangents: Any) -> Any:
    values, affine, kernels, biases, axes, weights, products = residuals
    (d_products, d_sums), (_, rows, inputs) = cotangents, values.shape
    d_values, d_affine, d_kernels, d_biases, *_ = bridge.run(
        dense_kernels.product_backward,
        [values, affine[None], axes, weights, kernels[None], products, d_products, d_sums[None]],
        [
            ((rows, inputs), jnp.float32),
            *((array.shape, jnp.float32) for array in (affine, kernels, biases)),
            *_scratch(rows, inputs, kernels.shape[-1]),
            ((kernels.shape[-1] + 1, LANES), jnp.float32),
        ],
    )
    return d_values, d_affine.sum(0), bridge.add_up(d_kernels), d_biases.sum(0), None, None


_product.defvjp(_forward, _backward)


def _scratch(rows: int, *widths: int) -> list[bridge.Output]:
    block = max(1, min(rows, _BLOCK_ROWS))
    return [((block,), jnp.int32), *(((block, row_length(width)), jnp.float32) for width in widths)]
