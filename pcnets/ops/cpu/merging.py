"""The fused CPU form of `ops.merging`, which reads and writes each level once.

A level's norm and ReLU need the statistics of all its rows, so they are left to the kernel of the
next level, which applies them as it reads. JAX differentiates the algebra between levels.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops import sharding
from pcnets.ops.clouds import gather, padded
from pcnets.ops.cpu import bridge, merge_kernels
from pcnets.ops.cpu.matmul import NO_FLOOR, row_length
from pcnets.ops.cpu.simd import LANES, whole_vectors
from pcnets.ops.mlp import Layer, Merge, Statistics, row_count, typical_of

_BLOCK_ROWS = 512


def merge(
    x: Float[Array, "b n c"],
    axes: Int[Array, "b splits"],
    weights: Float[Array, " b"],
    embedding: Layer | None,
    levels: Sequence[Merge],
) -> tuple[Float[Array, "b parents width"], list[Statistics]]:
    """See `ops.merging.merge_levels`."""
    batch, nodes, _ = x.shape
    given, used, floor = x, [], NO_FLOOR
    affine = jnp.ones(x.shape[2], x.dtype), jnp.zeros(x.shape[2], x.dtype)
    if embedding is not None:
        statistics = embedding.statistics
        if statistics is None:
            count = row_count(nodes * weights)
            mean = jnp.einsum("b,bnc->c", weights, x) / count
            covariance = jnp.einsum("bnc,bnd->cd", weights[:, None, None] * (x - mean), x - mean)
            statistics = embedding.statistics_for_input(mean, covariance / count)
        x, affine, floor = x @ embedding.kernel, embedding.affine(statistics), 0.0
        used.append(statistics)
    x = padded(x, 2, whole_vectors(2 * x.shape[2]) // 2)

    for layer, biases in levels:
        nodes, stored, width = nodes // 2, x.shape[-1], len(layer.scale)
        own_axes = axes[:, nodes - 1 : 2 * nodes - 1].astype(jnp.int32)
        typical = jnp.zeros_like(layer.scale)
        if not used and layer.statistics is None:  # Only a caller's features can be far from zero.
            first = jnp.einsum("bc,acw->baw", jnp.hstack([given[:, 0], given[:, 1]]), layer.kernel)
            typical = typical_of(gather(first, own_axes[:, :1])[:, 0], weights)
        kernels = padded(layer.kernel.reshape(len(biases), 2, -1, width), 2, stored)
        kernels = padded(kernels.reshape(len(biases), 2 * stored, width), 2, whole_vectors(width))
        parts = _parts(batch * nodes, stored)
        rows = parts, batch * nodes // parts
        x, sums = _merge_level(
            x.reshape(*rows, 2 * stored),
            jnp.tile(padded(jnp.stack(affine), 1, stored), 2),
            kernels,
            padded(biases - typical, 1, whole_vectors(width))[:, None],
            own_axes.reshape(rows),
            jnp.repeat(weights, nodes).reshape(rows),
            jnp.array([floor], x.dtype),
        )
        moments = sums[:, :width] / row_count(nodes * weights)
        used.append(layer.statistics or Statistics.of_moments(*moments, about=typical))
        affine, floor = layer.affine(used[-1]._replace(mean=used[-1].mean - typical)), 0.0

    gain, shift = affine
    return jax.nn.relu(x.reshape(batch, nodes, x.shape[-1])[..., : len(gain)] * gain + shift), used


def _parts(rows: int, width: int) -> int:
    """Each part sums a gradient as large as the weights, so wide levels are cut into few."""
    wanted = 16 if rows >= 256 * width else 4 if rows >= 16 * width else 2
    return math.gcd(rows, wanted * sharding.device_count())


@jax.custom_vjp
def _merge_level(
    pairs: Float[Array, "parts rows c"],
    affine: Float[Array, "2 c"],
    kernels: Float[Array, "axes c width"],
    biases: Float[Array, "axes 1 width"],
    axes: Int[Array, "parts rows"],
    weights: Float[Array, "parts rows"],
    floor: Float[Array, " 1"],
) -> tuple[Float[Array, "parts rows width"], Float[Array, "2 width"]]:
    """`maximum(pairs * gain + shift, floor)` by each row's weights, and its sums and squares."""
    (_, rows, inputs), width = pairs.shape, kernels.shape[-1]
    merged, sums, *_ = bridge.run(
        merge_kernels.merge,
        [pairs, affine[None], floor[None], axes, weights, kernels[None], biases[None]],
        [((rows, width), jnp.float32), ((2, width), jnp.float32), *_scratch(rows, inputs, width)],
    )
    return merged, sums.sum(axis=0)


def _forward(*arguments: Array) -> tuple[Any, Any]:
    results: Any = _merge_level(*arguments)
    return results, (*arguments, results[0])


def _backward(residuals: Any, cotangents: Any) -> Any:
    pairs, affine, kernels, biases, axes, weights, floor, merged = residuals
    (d_merged, d_sums), (_, rows, inputs) = cotangents, pairs.shape
    d_pairs, d_affine, d_kernels, d_biases, *_ = bridge.run(
        merge_kernels.merge_backward,
        [
            pairs,
            affine[None],
            floor[None],
            axes,
            weights,
            kernels[None],
            merged,
            d_merged,
            d_sums[None],
        ],
        [
            ((rows, inputs), jnp.float32),
            *((array.shape, jnp.float32) for array in (affine, kernels, biases)),
            *_scratch(rows, inputs, kernels.shape[-1]),
            ((kernels.shape[-1] + 1, LANES), jnp.float32),
        ],
    )
    return d_pairs, d_affine.sum(0), bridge.add_up(d_kernels), d_biases.sum(0), None, None, None


_merge_level.defvjp(_forward, _backward)


def _scratch(rows: int, *widths: int) -> list[bridge.Output]:
    block = max(1, min(rows, _BLOCK_ROWS))
    return [((block,), jnp.int32), *(((block, row_length(width)), jnp.float32) for width in widths)]
