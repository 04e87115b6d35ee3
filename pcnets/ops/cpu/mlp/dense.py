"""The CPU form of `ops.fused.dense._product`: the JAX side of `dense_kernels`."""

import functools
import math
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int

from pcnets.ops import sharding
from pcnets.ops.clouds import pad_to
from pcnets.ops.cpu.mlp import dense_kernels, operands
from pcnets.ops.cpu.mlp.operands import row_length
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.simd import LANES, whole_vectors
from pcnets.ops.fused.mlp import Statistics, identity_affine, row_count

_BLOCK_ROWS = 384
_FEWEST_ROUNDED_INPUTS = 16  # Fewer, such as coordinates, take longer to round than to multiply.


def product(
    left: Float[Array, "b n c"],
    right: Float[Array, "b n more"],
    affine: Float[Array, "3 inputs"],
    kernels: Float[Array, "axes inputs width"],
    biases: Float[Array, "axes width"],
    axes: Int[Array, "b n"],
    weights: Float[Array, "b n"],
    *,
    exact: bool = False,
) -> tuple[Float[Array, "b n width"], Statistics]:
    """Pads the operands to whole vectors, splits the rows among threads and runs the kernel.

    With `exact` it multiplies in float32, whatever precision is asked for.
    """
    _, inputs, width = kernels.shape
    bfloat16 = operands.in_bfloat16() and not exact and inputs >= _FEWEST_ROUNDED_INPUTS
    parts = _parts(axes.size, inputs)
    rows = parts, axes.size // parts
    products, sums = cast(Any, _product)(
        *(values.reshape(*rows, values.shape[2]) for values in (left, right)),
        pad_to(affine, 1, inputs + LANES),
        pad_to(kernels, 2, whole_vectors(width)),
        pad_to(biases, 1, whole_vectors(width))[:, None],
        axes.reshape(rows),
        weights.reshape(rows),
        width,
        bfloat16,
    )
    statistics = Statistics.of_moments(*(sums[:, :width] / row_count(weights)), about=0.0)
    return products.reshape(*axes.shape, width), statistics


def linear(left: Array, right: Array, kernel: Float[Array, "inputs width"]) -> Array:
    """Computes `[left, right] @ kernel` in float32, which coordinates need."""
    nothing, rows = jnp.zeros_like(kernel[:1]), jnp.zeros(left.shape[:2], jnp.int32)
    affine = identity_affine(len(kernel), kernel.dtype)
    weights = rows.astype(kernel.dtype)
    return product(left, right, affine, kernel[None], nothing, rows, weights, exact=True)[0]


def argmax_rows(
    values: Float[Array, "b n c"], gain: Float[Array, " c"], weights: Float[Array, "b n"]
) -> Int[Array, "b 1 c"]:
    """The CPU form of `ops.fused.dense._argmax_rows`."""
    output = (1, whole_vectors(len(gain))), jnp.int32
    (rows,) = bridge.run(dense_kernels.argmax_rows, [values, gain[None, None], weights], [output])
    return rows[..., : len(gain)]


def _parts(rows: int, inputs: int) -> int:
    """Returns how many parts to split the rows into, for threads to share.

    Each part sums a gradient as large as the weights, so wide layers get few.
    """
    wanted = 16 if rows >= 128 * inputs else 4 if rows >= 8 * inputs else 2
    return math.gcd(rows, wanted * sharding.device_count())


@functools.partial(jax.custom_vjp, nondiff_argnums=(7, 8))
def _product(
    left: Float[Array, "parts rows c"],
    right: Float[Array, "parts rows more"],
    affine: Float[Array, "3 inputs"],
    kernels: Float[Array, "axes inputs padded"],
    biases: Float[Array, "axes 1 padded"],
    axes: Int[Array, "parts rows"],
    weights: Float[Array, "parts rows"],
    width: int,
    bfloat16: bool,
) -> tuple[Float[Array, "parts rows width"], Float[Array, "2 padded"]]:
    """Multiplies each row by its kernel, and also sums the weighted result and its square."""
    rows, (_, inputs, columns) = axes.shape[1], kernels.shape
    products, sums, *_ = bridge.run(
        dense_kernels.product,
        [left, right, affine[None], axes, weights, kernels[None], biases[None]],
        [
            ((rows, width), jnp.float32),
            ((2, columns), jnp.float32),
            *_scratch(rows, inputs, columns, bfloat16),
        ],
    )
    return products, sums.sum(axis=0)


def _forward(*arguments: Any) -> tuple[Any, Any]:
    *given, width, bfloat16 = arguments
    arrays = [each.value for each in given]
    results: Any = _product(*arrays, width, bfloat16)
    # A first layer reads coordinates, whose gradient is usually not needed.
    wanted = [
        array if any(each.perturbed for each in given[:3]) else array[:, :0] for array in arrays[:2]
    ]
    return results, (*arrays, results[0], wanted)


def _backward(_: int, bfloat16: bool, residuals: Any, cotangents: Any) -> Any:
    left, right, affine, kernels, biases, axes, weights, products, wanted = residuals
    d_products, d_sums = (
        jnp.zeros(each.shape, jnp.float32) if isinstance(each, SymbolicZero) else each
        for each in cotangents
    )
    inputs, columns = kernels.shape[1:]
    d_left, d_right, d_affine, d_kernels, d_biases, *_scratch_space = bridge.run(
        dense_kernels.product_backward,
        [
            left,
            right,
            affine[None],
            axes,
            weights,
            kernels[None],
            products,
            d_products,
            d_sums[None],
        ],
        [
            *((array.shape[1:], jnp.float32) for array in wanted),
            *((array.shape, jnp.float32) for array in (affine, kernels, biases)),
            *_scratch(axes.shape[1], inputs, columns, bfloat16),
            ((columns + 1, LANES), jnp.float32),
        ],
    )
    d_inputs = (d_left, d_right, d_affine.sum(0)) if d_left.shape[1] else (None,) * 3
    return *d_inputs, bridge.sum_partials(d_kernels), d_biases.sum(0), None, None


_product.defvjp(_forward, _backward, symbolic_zeros=True)


def _scratch(rows: int, inputs: int, columns: int, bfloat16: bool) -> list[bridge.Output]:
    block = max(1, min(rows, _BLOCK_ROWS))
    lengths = (row_length(whole_vectors(width) + LANES) for width in (inputs, columns))
    return [
        ((block,), jnp.int32),
        *(((block, length), jnp.float32) for length in lengths),
        *operands.scratch(block, max(inputs, columns), bfloat16),
    ]
