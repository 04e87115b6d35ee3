"""The fused CPU form of `ops.fused.pooling`, which never stores an array with a row for each slot.

A layer's batch statistics follow from the sum and the Gram matrix of its input. So each sweep over
the rows folds the layers known so far into plain weights, and measures the input of the next. The
last layer's norm and ReLU are monotonic, and wait until after the maximum. Sweeps are
differentiable one by one, and JAX differentiates the algebra between them.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops.clouds import gather, pad_to
from pcnets.ops.cpu.mlp import dense, operands
from pcnets.ops.cpu.mlp.first_moments import first_moments
from pcnets.ops.cpu.mlp.sweep import Groups, Sums, sweep
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.simd import whole_vectors
from pcnets.ops.fused.mlp import Layer, Statistics, rough_mean, row_count


def pool(
    points: Float[Array, "b n d"],
    features: Float[Array, "b n c"],
    centers: Float[Array, "b m d"],
    indices: Int[Array, "b m k"] | None,
    weights: Float[Array, "b m k"],
    layers: Sequence[Layer],
) -> tuple[Float[Array, "b m width"], list[Statistics]]:
    """The CPU form of `ops.fused.pooling._pool`."""
    if indices is None:
        indices = jnp.broadcast_to(jnp.arange(weights.shape[-1]), weights.shape)
    groups = Groups(bridge.split_rows(indices.astype(jnp.int32)), bridge.split_rows(weights))
    widths, count = [len(layer.scale) for layer in layers], row_count(weights)
    first, *later = [_pad_layer(layer) for layer in layers]
    kernel = first.kernel[: len(layers[0].kernel)]
    per_point = dense.linear(points, features, kernel)[:, None]
    per_center = bridge.split_rows(
        dense.linear(centers, centers[..., :0], kernel[: points.shape[2]])
    )

    statistics = first.statistics
    if statistics is None:
        pivot = _rough_mean_row(per_point[:, 0], per_center[:, 0], indices, weights)
        moments = first_moments(per_point, per_center, pivot[None, None, None], groups) / count
        statistics = Statistics.of_moments(*moments, about=pivot)
    inputs = per_point, per_center, jnp.stack(first.affine(statistics))
    used, folded = [statistics], []
    run = functools.partial(sweep, *inputs, groups=groups, bfloat16=operands.in_bfloat16())

    for layer in later[:-1]:
        sums = run(folded, None, with_sums=True)[0] if layer.statistics is None else None
        used.append(_statistics(layer, sums, count))
        gain, shift = layer.affine(used[-1])
        folded.append((layer.kernel * gain, shift))

    if later:
        last = later[-1]
        sign = jnp.where(last.scale < 0, -1.0, 1.0)  # A negative scale swaps maximum and minimum.
        sums, maxima = run(folded, last.kernel * sign, with_sums=last.statistics is None)
        used.append(_statistics(last, sums, count))
        gain, shift = last.affine(used[-1])
        gain *= sign
    else:
        identity = jnp.eye(kernel.shape[1], dtype=kernel.dtype)
        maxima, gain, shift = run([], identity, with_sums=False, bfloat16=False)[1], 1, 0

    filled = (weights > 0).any(axis=-1, keepdims=True)
    maxima = jnp.where(filled, bridge.join_rows(maxima, weights.shape[1]), 0)
    pooled = jnp.where(filled, jax.nn.relu(maxima * gain + shift), 0)
    return pooled[..., : widths[-1]], [
        Statistics(mean[:width], variance[:width])
        for (mean, variance), width in zip(used, widths, strict=True)
    ]


def _rough_mean_row(per_point: Array, per_center: Array, indices: Array, weights: Array) -> Array:
    """Returns the mean of one real row from each cloud."""
    slots = weights[:, 0].argmax(axis=-1, keepdims=True)
    rows = gather(per_point, jnp.take_along_axis(indices[:, 0], slots, axis=1)) - per_center[:, :1]
    return rough_mean(rows[:, 0], weights[:, 0].any(axis=-1))


def _statistics(layer: Layer, sums: Sums | None, count: Float[Array, ""]) -> Statistics:
    """Returns a layer's running statistics, or derives the batch's from the sums of its input."""
    if layer.statistics is not None:
        return layer.statistics
    assert sums is not None
    mean = sums.total / count
    return layer.statistics_for_input(mean, sums.gram / count - jnp.outer(mean, mean))


def _pad_to_vectors(array: Array, axes: int = 1) -> Array:
    """Pads the last axes with zeros to whole vectors."""
    for axis in range(-axes, 0):
        array = pad_to(array, axis, whole_vectors(array.shape[axis]))
    return array


def _pad_layer(layer: Layer) -> Layer:
    return jax.tree.map(lambda array: _pad_to_vectors(array, array.ndim), layer)
