"""Moves map coordinates to the origin before JAX rounds them to float32.

Five million metres from the origin, neighbouring float32 values are half a metre apart.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float32

from pcnets.ops.clouds import is_concrete

_FAR = 16  # Times a cloud's spread. Nearer clouds lose a few bits at most, and stay as they are.


def centered(points: ArrayLike, mask: ArrayLike | None, *others: ArrayLike) -> tuple[Any, ...]:
    """Returns the points and `others`, less the middle of each cloud that needs it.

    Arguments of the wrong shapes come back as they are, for the operator to refuse.
    """
    points, *rest = (_as_array(each) for each in (points, *others))
    origin = far_middle(points, mask)
    if origin is None or any(_frame(each) != _frame(points) for each in rest):
        return points, *rest
    return tuple(each - origin for each in (points, *rest))


def far_middle(points: Any, mask: Any = None) -> Float32[np.ndarray, "*batch 1 d"] | None:
    """Returns the median of each far cloud and zero for the others, or None if none is far.

    Only NumPy arrays that JAX would round count. The median depends neither on the points' order
    nor on strays. Rows of zeros are left out, since sensors write their misses so.
    """
    if not would_be_rounded(points):
        return None
    rows = np.ascontiguousarray(points.swapaxes(-1, -2), np.float64)
    real = np.isfinite(rows).all(axis=-2) & rows.any(axis=-2)
    if mask is not None and is_concrete(mask) and np.shape(mask) == real.shape:
        real &= np.asarray(mask, bool)
    rows = np.where(real[..., None, :], rows, np.nan)
    rows.sort(axis=-1)
    last = np.maximum(real.sum(axis=-1) - 1, 0)[..., None, None]
    quartiles = np.take_along_axis(rows, last * np.arange(5) // 4, axis=-1)
    least, lower, middle, upper, greatest = np.moveaxis(quartiles, -1, 0)
    spread = (upper - lower).max(axis=-1, keepdims=True)
    spread = np.where(spread > 0, spread, (greatest - least).max(axis=-1, keepdims=True))
    is_far = (spread > 0) & (np.abs(middle).max(axis=-1, keepdims=True) > _FAR * spread)
    # In float32, so that queries which JAX holds already are moved by exactly as much.
    return np.where(is_far, middle, 0).astype(np.float32)[..., None, :] if is_far.any() else None


def would_be_rounded(values: Any) -> bool:
    """Returns whether these are NumPy clouds with more digits than the operators give them."""
    if not isinstance(values, np.ndarray) or values.ndim < 2 or not values.size:
        return False
    if values.dtype == np.float64:
        return jax.dtypes.canonicalize_dtype(values.dtype) != values.dtype
    return values.dtype.kind in "iu" and values.itemsize > 2


def _as_array(values: Any) -> Any:
    if not isinstance(values, list | tuple):
        return values
    return (np if all(map(is_concrete, jax.tree.leaves(values))) else jnp).asarray(values)


def _frame(points: Any) -> tuple[Any, ...]:
    shape = np.shape(points)
    return len(shape), shape[:-2], shape[-1:]
