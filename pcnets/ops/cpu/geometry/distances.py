"""The layout in which the geometry kernels read a cloud, a vector of points at a time."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32

from pcnets.ops.clouds import pad_to
from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.simd import Vector, load, splat, whole_vectors


def by_axis(points: Float[Array, "b n d"], mask: Bool[Array, "b n"]) -> Float[Array, "b d padded"]:
    """Transposes to a row for each coordinate. Padding is NaN, which fails every comparison."""
    rows = jnp.where(mask[..., None], points, jnp.nan).swapaxes(1, 2)
    return pad_to(rows, 2, whole_vectors(points.shape[1]), jnp.nan)


@compiled
def squared_distances(
    coordinates: Float32[np.ndarray, "d padded"], first: int, center: Float32[np.ndarray, " d"]
) -> Vector:
    """Returns the squared distances from `center` to the vector of points at index `first`."""
    total = splat(0.0)
    for axis in range(len(center)):
        offset = load(coordinates, axis, first) - splat(center[axis])
        total = total + offset * offset
    return total


@compiled
def in_shell(distances: Vector, squared_radii: Float32[np.ndarray, " 2"]) -> int:
    """Returns a bit mask of the lanes that a ball query accepts."""
    inner, outer = splat(squared_radii[0]), splat(squared_radii[1])
    return (distances >= inner) & (distances < outer) | (distances == splat(0.0))
