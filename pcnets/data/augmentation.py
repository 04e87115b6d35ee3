"""Random changes to training clouds, made on the device inside the training step."""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from pcnets._base.settings import Amount, Fraction, Positive, section
from pcnets.data.batches import Batch
from pcnets.data.settings import Normalization
from pcnets.data.transforms import normalize, random_rotations, rotate, stretch


@section
class Augmentation:
    """The `[augment]` section. Its steps are taken in this order, and the defaults do nothing."""

    rotation: Literal["none", "upright", "any"] = "none"
    mirror: bool = False
    scale: tuple[Positive, Positive] = (1.0, 1.0)
    scale_per_axis: bool = True
    refit: bool = False
    shift: Amount = 0.0
    jitter: Amount = 0.0
    input_dropout: Fraction = 0.0
    feature_dropout: Fraction = 0.0

    def __post_init__(self) -> None:
        if self.scale[0] > self.scale[1]:
            raise ValueError(f"scale must be [lowest, highest], got {list(self.scale)}")

    def __call__(
        self,
        batch: Batch,
        key: PRNGKeyArray,
        normalization: Normalization = "none",
        feature_groups: Sequence[int] = (),
    ) -> Batch:
        """Returns the augmented batch, normalised after its rotation as a rotated input is."""
        size, _, axes = batch.points.shape
        rotating, scaling, shifting, jittering, dropping = jax.random.split(key, 5)
        if self.rotation != "none":
            upright = self.rotation == "upright"
            batch = rotate(batch, random_rotations(rotating, size, axes, upright=upright))
        shape = size, axes if self.scale_per_axis else 1
        factors = jax.random.uniform(scaling, shape, jnp.float32, *self.scale)
        mirroring, zeroing = jax.random.split(jax.random.fold_in(key, 5))
        if self.mirror:
            signs = jax.random.rademacher(mirroring, (size, 1), jnp.float32)
            factors *= jnp.where(jnp.arange(axes) == 0, signs, 1)
        if self.feature_dropout:
            batch = _drop_features(batch, feature_groups, self.feature_dropout, zeroing)
        if self.refit:
            batch = normalize(stretch(batch, factors), normalization)
        else:
            batch = stretch(normalize(batch, normalization), factors)
        shifts = jax.random.uniform(shifting, (size, 1, axes), jnp.float32, -self.shift, self.shift)
        points = batch.points + shifts
        if self.jitter:
            points += self.jitter * jax.random.normal(jittering, points.shape, jnp.float32)
        batch = batch._replace(points=points)
        return _drop_points(batch, self.input_dropout, dropping) if self.input_dropout else batch


def _drop_features(batch: Batch, groups: Sequence[int], rate: float, key: PRNGKeyArray) -> Batch:
    """Zeroes all measured features of some clouds and single ones of others, as files do."""
    size, count = len(batch.mask), len(groups) + (batch.normals is not None)
    kept = jnp.repeat(jax.random.uniform(key, (size, 1, 1)) >= rate, count, axis=2)
    if count > 1:
        kept &= jax.random.uniform(jax.random.fold_in(key, 1), kept.shape) >= rate
    if batch.normals is not None:
        batch = batch._replace(normals=jnp.where(kept[..., -1:], batch.normals, 0))
    if batch.features is not None and groups:
        kept = jnp.repeat(kept[..., : len(groups)], np.array(groups), axis=2)
        derived = jnp.ones((size, 1, batch.features.shape[2] - sum(groups)), bool)
        batch = batch._replace(features=jnp.where(jnp.dstack([kept, derived]), batch.features, 0))
    return batch


def _drop_points(batch: Batch, most: float, key: PRNGKeyArray) -> Batch:
    """Masks a share of each cloud that is uniform up to `most`, but never its last point."""
    rate_key, point_key = jax.random.split(key)
    rates = jax.random.uniform(rate_key, (len(batch.mask), 1), maxval=most)
    draws = jnp.where(batch.mask, jax.random.uniform(point_key, batch.mask.shape), -1)
    return batch._replace(
        mask=batch.mask & (draws >= jnp.minimum(rates, draws.max(1, keepdims=True)))
    )
