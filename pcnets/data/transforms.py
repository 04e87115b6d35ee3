"""Changes of position, size and orientation, made on the device."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from pcnets.data.batches import AnyArray, Batch
from pcnets.data.settings import Normalization


def normalize(batch: Batch, into: Normalization) -> Batch:
    """Fits each cloud into the unit ball or the cube from -1 to 1, about its centroid."""
    if into == "none":
        return batch
    real = batch.mask[..., None]
    points = jnp.where(real, batch.points, 0)
    centroids = points.sum(axis=1, keepdims=True) / jnp.maximum(real.sum(axis=1, keepdims=True), 1)
    points = jnp.where(real, points - centroids, 0)
    points = _divided(points, jnp.abs(points).max(axis=(1, 2)))  # First, or squares could overflow.
    if into == "ball":
        points = _divided(points, jnp.linalg.norm(points, axis=2).max(axis=1))
    return batch._replace(points=points)


def rotate(batch: Batch, rotations: Float[AnyArray, "b d d"]) -> Batch:
    """Rotates each cloud, and its normals, by a matrix for column vectors."""

    def rotated(vectors: Array) -> Array:
        # A sum of products, which is quicker than so narrow a matmul and never rounded to TF32.
        axes = range(vectors.shape[-1])
        return sum(vectors[..., i, None] * rotations[:, None, :, i] for i in axes)  # pyright: ignore[reportReturnType]

    points, normals = jax.tree.map(rotated, (batch.points, batch.normals))
    if batch.rotation is not None:
        rotations = jnp.matmul(rotations, batch.rotation, precision="highest")
    return batch._replace(points=points, normals=normals, rotation=rotations)


def stretch(batch: Batch, factors: Float[Array, "b axes"]) -> Batch:
    """Scales each axis. Normals shrink where points stretch, to stay at right angles to them."""
    normals = batch.normals
    if normals is not None:
        normals = normals / factors[:, None]
        normals /= jnp.maximum(jnp.linalg.norm(normals, axis=-1, keepdims=True), 1e-12)
    return batch._replace(points=batch.points * factors[:, None], normals=normals)


def random_rotations(
    key: PRNGKeyArray, count: int, axes: int, *, upright: bool = False
) -> Float[Array, "count axes axes"]:
    """Returns uniformly random rotation matrices, or if `upright`, those about z."""
    rotated = 2 if upright else axes
    matrices = jax.random.orthogonal(key, rotated, (count,), jnp.float32)
    mirrors = jnp.sign(jnp.linalg.det(matrices))
    identities = jnp.tile(jnp.eye(axes, dtype=jnp.float32), (count, 1, 1))
    return identities.at[:, :rotated, :rotated].set(matrices.at[:, 0].multiply(mirrors[:, None]))


def cube_rotations() -> Float[np.ndarray, "24 3 3"]:
    """Returns the rotations that take each axis onto an axis, starting with the identity.

    Each four in a row differ by quarter turns of the shape about its own z.
    """
    turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    over, cycle = np.diag([1, -1, -1]), np.roll(np.eye(3), 1, axis=0)
    power = np.linalg.matrix_power
    counts = itertools.product(range(3), range(2), range(4))
    return np.array([power(cycle, a) @ power(over, b) @ power(turn, c) for a, b, c in counts], "f4")


def rotations_about(vectors: Float[Array, "*b 3"]) -> Float[Array, "*b 3 3"]:
    """Returns the rotation about each vector, by its length in radians."""
    angles = jnp.maximum(jnp.linalg.norm(vectors, axis=-1), 1e-6)[..., None, None]
    cross = jnp.cross(jnp.eye(3, dtype=vectors.dtype), vectors[..., None, :])
    squared = jnp.matmul(cross, cross, precision="highest")
    linear = jnp.eye(3, dtype=vectors.dtype) + jnp.sin(angles) / angles * cross
    return linear + 2 * (jnp.sin(angles / 2) / angles) ** 2 * squared


def _divided(points: Float[Array, "b n d"], sizes: Float[Array, " b"]) -> Float[Array, "b n d"]:
    return points / jnp.where(sizes > 0, sizes, 1)[:, None, None]
