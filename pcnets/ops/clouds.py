"""What every operator does to a batch of clouds: check, flatten, pad, measure and index it."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real, Shaped

from pcnets.ops import sharding


@jax.jit
def gather(
    values: Shaped[ArrayLike, "*batch n c"], indices: Int[ArrayLike, "*chosen"]
) -> Shaped[Array, "... c"]:
    """Rows of `values`, per cloud. `indices` has its batch axes, followed by any others."""
    values, indices = jnp.asarray(values), jnp.asarray(indices)
    batch = values.shape[:-2]
    if values.ndim < 2 or indices.shape[: len(batch)] != batch:
        raise ValueError(
            f"values must have shape (..., points, channels) and indices must begin with the same "
            f"batch axes, got {values.shape} and {indices.shape}"
        )
    return for_each_cloud(jax.vmap(operator.getitem), batch, values, indices)


def checked(
    points: Real[ArrayLike, "*batch n d"],
    mask: Bool[ArrayLike, "*batch n"] | None,
    name: str = "points",
) -> tuple[Float[Array, "*batch n d"], Bool[Array, "*batch n"]]:
    """Points in at least float32 with their masked rows zeroed, and a mask of the real ones."""
    points = jnp.asarray(points)
    if points.ndim < 2 or 0 in points.shape[-2:]:
        raise ValueError(
            f"{name} must have shape (..., points, coordinates) with at least one of each, "
            f"got {points.shape}"
        )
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


def check_rows(features: Any, mask: Bool[Array, "*batch n"], name: str = "features") -> None:
    """Raises unless there is a row of features for each point."""
    if jnp.shape(features)[:-1] != mask.shape:
        rows = ", ".join(map(str, mask.shape))
        raise ValueError(f"{name} must have shape ({rows}, channels), got {jnp.shape(features)}")


def padded(array: Array, axis: int, size: int, fill: float = 0) -> Array:
    """Lengthens one axis to `size`, at its end."""
    padding = [(0, 0)] * array.ndim
    padding[axis] = (0, size - array.shape[axis])
    return jnp.pad(array, padding, constant_values=fill)


def is_known(value: Any) -> bool:
    """Whether a value can be checked now, which it cannot while it is being traced."""
    return not isinstance(value, jax.core.Tracer)


def for_each_cloud[Result](
    function: Callable[..., Result], batch: tuple[int, ...], *arrays: Any
) -> Result:
    """Calls a function of one batch axis on arrays that begin with any number of them."""
    size = math.prod(batch)
    flat = jax.tree.map(lambda array: array.reshape(size, *array.shape[len(batch) :]), arrays)
    results = sharding.with_automatic_axes(function, *flat)
    return jax.tree.map(lambda array: array.reshape(*batch, *array.shape[1:]), results)


def squared_distances(
    points: Float[Array, "n d"], center: Float[Array, " d"]
) -> Float[Array, " n"]:
    """Subtracts first, since the matmul form cancels, and adds in the CPU kernels' order."""
    return functools.reduce(operator.add, jnp.square(points - center).T)
