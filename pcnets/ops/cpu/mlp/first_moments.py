"""The sums behind the first layer's batch statistics, whose input is too wide for a Gram matrix."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pcnets.ops.cpu.mlp.sweep import Groups, PerCenter, PerPoint
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.arrays import Indices, Matrix, Weights, clear
from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.simd import LANES, accumulate, load, multiply_add, splat, store


@jax.custom_vjp
def first_moments(
    per_point: PerPoint, per_center: PerCenter, about: Float[Array, "1 1 1 c"], groups: Groups
) -> Float[Array, "2 c"]:
    """Sums `per_point - per_center - about` and its square over all slots, by their weights."""
    outputs = [((2, per_point.shape[-1]), jnp.float32)]
    (sums,) = bridge.run(_sum_rows, [per_point, per_center, about, *groups], outputs, batch_rank=2)
    return sums.sum(axis=(0, 1))


def _forward(*arguments: Any) -> tuple[Float[Array, "2 c"], Any]:
    return first_moments(*arguments), arguments


def _backward(residuals: Any, d_sums: Float[Array, "2 c"]) -> Any:
    per_point, per_center, about, groups = residuals
    d_per_point, d_per_center = bridge.run(
        _sum_rows_backward,
        [per_point, per_center, about, *groups, d_sums[None, None]],
        [(array.shape[2:], jnp.float32) for array in (per_point, per_center)],
        batch_rank=2,
    )
    return bridge.sum_cloud_parts(d_per_point), d_per_center, None, None


first_moments.defvjp(_forward, _backward)


@compiled
def _sum_rows(
    per_point: Matrix,
    per_center: Matrix,
    about: Matrix,
    indices: Indices,
    weights: Weights,
    sums: Matrix,
) -> None:
    clear(sums)
    for center in range(len(indices)):
        for column in range(0, sums.shape[1], LANES):
            origin, total, squares = (
                load(per_center, center, column) + load(about, 0, column),
                splat(0.0),
                splat(0.0),
            )
            for slot in range(indices.shape[1]):
                value = load(per_point, indices[center, slot], column) - origin
                weighted = splat(weights[center, slot]) * value
                total, squares = total + weighted, multiply_add(weighted, value, squares)
            accumulate(sums, 0, column, total)
            accumulate(sums, 1, column, squares)


@compiled
def _sum_rows_backward(
    per_point: Matrix,
    per_center: Matrix,
    about: Matrix,
    indices: Indices,
    weights: Weights,
    d_sums: Matrix,
    d_per_point: Matrix,
    d_per_center: Matrix,
) -> None:
    clear(d_per_point)
    for center in range(len(indices)):
        for column in range(0, d_sums.shape[1], LANES):
            origin, d_origin = load(per_center, center, column) + load(about, 0, column), splat(0.0)
            d_total, slope = load(d_sums, 0, column), splat(2.0) * load(d_sums, 1, column)
            for slot in range(indices.shape[1]):
                point, weight = indices[center, slot], weights[center, slot]
                if weight > 0:
                    value = load(per_point, point, column) - origin
                    gradient = splat(weight) * multiply_add(slope, value, d_total)
                    accumulate(d_per_point, point, column, gradient)
                    d_origin = d_origin - gradient
            store(d_per_center, center, column, d_origin)
