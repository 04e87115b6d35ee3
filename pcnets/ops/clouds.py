"""Helpers that all operators share: they check, flatten, pad and index batches of clouds."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real, Shaped

from pcnets.ops import sharding


@jax.jit
def gather(
    values: Shaped[ArrayLike, "*batch n c"], indices: Int[ArrayLike, "*chosen"]
) -> Shaped[Array, "... c"]:
    """The part of `ops.gather` that is traced."""
    values, indices = jnp.asarray(values), jnp.asarray(indices)
    check_indices(values, indices)
    return for_each_cloud(jax.vmap(operator.getitem), values.shape[:-2], values, indices)


def check_indices(values: Any, indices: Any) -> None:
    """Raises a `ValueError` unless `indices` begins with the batch axes of `values`."""
    batch = values.shape[:-2]
    if values.ndim < 2 or indices.shape[: len(batch)] != batch:
        raise ValueError(
            f"values must have shape (..., points, channels) and indices must begin with the same "
            f"batch axes, got {values.shape} and {indices.shape}"
        )


def prepare_points(
    points: Real[ArrayLike, "*batch n d"],
    mask: Bool[ArrayLike, "*batch n"] | None,
    name: str = "points",
) -> tuple[Float[Array, "*batch n d"], Bool[Array, "*batch n"]]:
    """Checks points and their mask, and returns them ready to compute with.

    Returns:
        The points in float32 or float64 with zeros in their padding, and the mask of the real
        points, which leaves out those that are not finite.
    """
    points = jnp.asarray(points)
    check_points(points, name)
    points = points.astype(jnp.float64 if points.dtype == jnp.float64 else jnp.float32)
    real = jnp.isfinite(points).all(axis=-1)
    if mask is not None:
        mask = jnp.asarray(mask)
        if mask.shape != real.shape or mask.dtype != bool:
            raise ValueError(
                f"mask must be boolean with shape {real.shape}, got {mask.dtype} {mask.shape}"
            )
        real &= mask
    return zero_padding(points, real), real


def zero_padding(values: ArrayLike, mask: Bool[Array, "*rows"]) -> Float[Array, "*rows c"]:
    """Returns `values` with zeros in the rows that `mask` leaves out, whatever they held."""
    return jnp.where(mask[..., None], values, 0.0)


def check_points(points: Any, name: str = "points") -> None:
    """Raises a `ValueError` unless `points` has the shape of clouds."""
    if len(shape := np.shape(points)) < 2 or 0 in shape[-2:]:
        raise ValueError(
            f"{name} must have shape (..., points, coordinates) with at least one of each, "
            f"got {shape}"
        )


def check_rows(features: Any, mask: Bool[Array, "*batch n"], name: str = "features") -> None:
    """Raises a `ValueError` unless `features` has one row for each point."""
    if jnp.shape(features)[:-1] != mask.shape:
        rows = ", ".join(map(str, mask.shape))
        raise ValueError(f"{name} must have shape ({rows}, channels), got {jnp.shape(features)}")


def pad_to(array: Array, axis: int, size: int, fill: float = 0) -> Array:
    """Pads the end of one axis with `fill`, up to a length of `size`."""
    padding = [(0, 0)] * array.ndim
    padding[axis] = (0, size - array.shape[axis])
    return jnp.pad(array, padding, constant_values=fill)


def is_concrete(value: Any) -> bool:
    """Returns whether `value` can be inspected now, which a tracer cannot."""
    return not isinstance(value, jax.core.Tracer)


def for_each_cloud[Result](
    function: Callable[..., Result], batch: tuple[int, ...], *arrays: Any
) -> Result:
    """Flattens the `batch` axes into one, calls `function`, and restores them in its results."""
    size = math.prod(batch)
    flat = jax.tree.map(lambda array: array.reshape(size, *array.shape[len(batch) :]), arrays)
    results = sharding.with_automatic_axes(function, *flat)
    return jax.tree.map(lambda array: array.reshape(*batch, *array.shape[1:]), results)


def squared_distances(
    points: Float[Array, "n d"], center: Float[Array, " d"]
) -> Float[Array, " n"]:
    """Returns each point's squared distance to `center`.

    It subtracts first, since the matmul form loses precision far from the origin. It adds in the
    order of the CPU kernels, so that both forms find the same ties.
    """
    return functools.reduce(operator.add, jnp.square(points - center).T)
