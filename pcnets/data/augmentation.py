"""Random changes to training clouds, made on the device inside the training step."""

import functools
from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from pcnets._base.errors import UsageError
from pcnets._base.settings import Amount, Fraction, Positive, Probability, section
from pcnets.data import corruptions
from pcnets.data.batches import Batch
from pcnets.data.settings import Normalization
from pcnets.data.strays import without_strays
from pcnets.data.transforms import (
    cube_rotations,
    normalize,
    random_rotations,
    rotate,
    rotations_about,
    stretch,
)


@section
class Augmentation:
    """The `[augment]` section. Its steps are taken in this order, and the defaults do nothing."""

    rotation: Literal["none", "upright", "any"] = "none"
    one_sided_views: Probability = 0.0
    cuts: Probability = 0.0
    uneven_density: Probability = 0.0
    noise: Probability = 0.0
    outliers: Probability = 0.0
    mirror: bool = False
    scale: tuple[Positive, Positive] = (1.0, 1.0)
    scale_per_axis: bool = True
    refit: bool = False
    quarter_turns: Probability = 0.0
    tumbles: Probability = 0.0
    tilt: Amount = 0.0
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
        drop_strays: bool = False,
    ) -> Batch:
        """Returns the augmented batch, normalised after its rotation as a rotated input is."""
        size, _, axes = batch.points.shape
        rotating, scaling, shifting, jittering, dropping = jax.random.split(key, 5)
        if self.rotation != "none":
            upright = self.rotation == "upright"
            batch = rotate(batch, random_rotations(rotating, size, axes, upright=upright))
        batch = self._corrupted(batch, jax.random.fold_in(key, 6))
        if drop_strays:
            batch = without_strays(batch)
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
        if self.quarter_turns or self.tumbles or self.tilt:
            batch = rotate(batch, self._turns(size, axes, jax.random.fold_in(key, 7)))
        shifts = jax.random.uniform(shifting, (size, 1, axes), jnp.float32, -self.shift, self.shift)
        points = batch.points + shifts
        if self.jitter:
            points += self.jitter * jax.random.normal(jittering, points.shape, jnp.float32)
        batch = batch._replace(points=points)
        return _drop_points(batch, self.input_dropout, dropping) if self.input_dropout else batch

    def _corrupted(self, batch: Batch, key: PRNGKeyArray) -> Batch:
        """Applies each corruption to its share of the clouds, which keep their place and size."""
        shares = {
            corruptions.one_sided_view: self.one_sided_views,
            corruptions.cut: self.cuts,
            corruptions.uneven_density: self.uneven_density,
            corruptions.noise: self.noise,
            corruptions.outliers: self.outliers,
        }
        if not any(shares.values()):
            return batch
        real = batch.mask[..., None]
        centers = jnp.nan_to_num(jnp.mean(batch.points, axis=1, keepdims=True, where=real))
        offsets, batch = batch.points - centers, normalize(batch, "ball")
        radii = jnp.linalg.norm(jnp.where(real, offsets, 0), axis=2, keepdims=True).max(
            1, keepdims=True
        )
        for number, (corruption, share) in enumerate(shares.items()):
            if share:
                choosing, own = jax.random.split(jax.random.fold_in(key, number))
                chosen = jax.random.bernoulli(choosing, share, (len(batch.mask),))
                batch = jax.tree.map(
                    functools.partial(jax.vmap(jnp.where), chosen), corruption(batch, own), batch
                )
        return batch._replace(points=batch.points * radii + centers)

    def _turns(self, size: int, axes: int, key: PRNGKeyArray) -> Float[Array, "b d d"]:
        """Returns rotations from axes onto axes, each followed by a tilt that is mostly slight."""
        if axes != 3:
            raise UsageError("augment.quarter_turns, tumbles and tilt need 3 coordinates")
        drawing, tilting = jax.random.split(key)
        tumble, turn, which, strength = jax.random.uniform(drawing, (4, size), jnp.float32)
        choices = jnp.where(tumble < self.tumbles, 24, jnp.where(turn < self.quarter_turns, 4, 1))
        turns = jnp.asarray(cube_rotations())[(which * choices).astype(jnp.int32)]
        tilts = jax.random.normal(tilting, (size, 3), jnp.float32) * strength[:, None] ** 2
        return jnp.matmul(rotations_about(self.tilt * tilts), turns, precision="highest")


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
