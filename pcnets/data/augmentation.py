"""Random changes to training clouds, made on the device inside the training step."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from pcnets.data.batches import Batch
from pcnets.settings import Amount, Fraction, Positive, section


@section
class Augmentation:
    """The `[augment]` section. Its steps are taken in this order, and the defaults do nothing."""

    rotation: Literal["none", "upright", "any"] = "none"
    scale: tuple[Positive, Positive] = (1.0, 1.0)
    scale_per_axis: bool = True
    shift: Amount = 0.0
    jitter: Amount = 0.0
    input_dropout: Fraction = 0.0

    def __post_init__(self) -> None:
        if self.scale[0] > self.scale[1]:
            raise ValueError(f"scale must be [lowest, highest], got {list(self.scale)}")

    def __call__(self, batch: Batch, key: PRNGKeyArray) -> Batch:
        size, _, axes = batch.points.shape
        turning, scaling, shifting, jittering, dropping = jax.random.split(key, 5)
        if self.rotation != "none":
            batch = rotate(batch, _rotations(turning, size, axes, self.rotation == "upright"))
        shape = size, axes if self.scale_per_axis else 1
        batch = stretch(batch, jax.random.uniform(scaling, shape, jnp.float32, *self.scale))
        shifts = jax.random.uniform(shifting, (size, 1, axes), jnp.float32, -self.shift, self.shift)
        points = batch.points + shifts
        if self.jitter:
            points += self.jitter * jax.random.normal(jittering, points.shape, jnp.float32)
        batch = batch._replace(points=points)
        return _drop_points(batch, self.input_dropout, dropping) if self.input_dropout else batch


def rotate(batch: Batch, rotations: Float[Array, "b d d"]) -> Batch:
    """Turns each cloud, and its normals, by a matrix for column vectors."""
    points, normals = jax.tree.map(
        lambda vectors: jnp.einsum("bij,bnj->bni", rotations, vectors, precision="highest"),
        (batch.points, batch.normals),
    )
    return batch._replace(points=points, normals=normals)


def stretch(batch: Batch, factors: Float[Array, "b axes"]) -> Batch:
    """Scales each axis. Normals shrink where points stretch, to stay at right angles to them."""
    normals = batch.normals
    if normals is not None:
        normals = normals / factors[:, None]
        normals /= jnp.maximum(jnp.linalg.norm(normals, axis=-1, keepdims=True), 1e-12)
    return batch._replace(points=batch.points * factors[:, None], normals=normals)


def _rotations(key: PRNGKeyArray, size: int, axes: int, upright: bool) -> Float[Array, "b d d"]:
    turned = 2 if upright else axes
    matrices = jax.random.orthogonal(key, turned, (size,), jnp.float32)
    matrices = matrices.at[:, 0].multiply(
        jnp.sign(jnp.linalg.det(matrices))[:, None]
    )  # No mirrors.
    return (
        jnp.tile(jnp.eye(axes, dtype=jnp.float32), (size, 1, 1))
        .at[:, :turned, :turned]
        .set(matrices)
    )


def _drop_points(batch: Batch, most: float, key: PRNGKeyArray) -> Batch:
    """Masks a share of each cloud that is uniform up to `most`, but never its last point."""
    rate_key, point_key = jax.random.split(key)
    rates = jax.random.uniform(rate_key, (len(batch.mask), 1), maxval=most)
    draws = jnp.where(batch.mask, jax.random.uniform(point_key, batch.mask.shape), -1)
    return batch._replace(
        mask=batch.mask & (draws >= jnp.minimum(rates, draws.max(1, keepdims=True)))
    )
