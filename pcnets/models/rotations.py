"""Fixed rotations that are spread over all orientations."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from pcnets._base.errors import UsageError
from pcnets.layers import PointSet

COUNT = 20
_FREQUENCIES = 0.20, 0.11  # Found by a search for an even spread.


def spread_rotations() -> Float[np.ndarray, "20 3 3"]:
    """Returns the rotation matrices of a spiral of unit quaternions.

    Any two differ by over 73°, and every rotation is within 79° of one of them.
    """
    steps = np.arange(COUNT) + 0.5
    angles = 2 * np.pi * steps[:, None] * _FREQUENCIES
    radii = np.sqrt(np.column_stack([steps, COUNT - steps]) / COUNT)
    quaternions = np.hstack([radii * np.sin(angles), radii * np.cos(angles)])
    scalar, vector = quaternions[:, 0], quaternions[:, 1:]
    cross = np.cross(np.eye(3), vector[:, None])
    return np.eye(3) + 2 * scalar[:, None, None] * cross + 2 * cross @ cross


def rotated_copies(cloud: PointSet) -> PointSet:
    """Repeats each cloud `COUNT` times, rotated about the origin. Features are not rotated."""
    batch, size, axes = cloud.points.shape
    if axes != 3:
        raise UsageError(f"pooling over rotations needs 3 coordinates, got {axes}")
    matrices = jnp.asarray(spread_rotations(), cloud.points.dtype)
    # A sum of products, not a matmul: a point must round alike wherever it lies in its cloud.
    points = sum(cloud.points[:, None, :, i, None] * matrices[:, None, :, i] for i in range(axes))
    return PointSet(
        jnp.reshape(points, (batch * COUNT, size, axes)),
        None if cloud.features is None else jnp.repeat(cloud.features, COUNT, axis=0),
        jnp.repeat(cloud.mask, COUNT, axis=0),
    )
