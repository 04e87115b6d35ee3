"""What scanners do to an object. Each function takes a batch in the unit ball, and a key."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from pcnets.data.batches import UNLABELLED, Batch
from pcnets.ops.hashing import hashed

_PIXELS = 18  # Across the view. With more, the back of 1,024 points would show through the front.
_DEPTH_OF_SURFACE = 0.12
_DEEPEST_CUT = 0.45  # Of the object's extent.
_MOST_NOISE, _MOST_OUTLIERS, _LEAST_KEPT = 0.03, 0.02, 0.125


def one_sided_view(batch: Batch, key: PRNGKeyArray) -> Batch:
    """Keeps what is seen from two places, at one side of the object and a little above it."""
    heading, turn, height = jax.random.uniform(key, (3, len(batch.mask), 1))
    headings = 2 * jnp.pi * heading + jnp.hstack([0 * turn, 2 * turn**2])
    elevations = jnp.hstack([height, turn]) * 0.9
    views = jax.vmap(jax.vmap(_visible, (None, None, 0, 0)))
    return _keeping(
        batch, views(_in_space(batch), jnp.asarray(batch.mask), headings, elevations).any(axis=1)
    )


def cut(batch: Batch, key: PRNGKeyArray) -> Batch:
    """Takes off one end, as an obstacle or the edge of a scan does."""
    along, share = _along_a_direction(batch, key)
    return _keeping(batch, along >= _DEEPEST_CUT * share)


def uneven_density(batch: Batch, key: PRNGKeyArray) -> Batch:
    """Thins the cloud, and more so towards one end."""
    direction, overall, points = jax.random.split(key, 3)
    along, slope = _along_a_direction(batch, direction)
    most = _LEAST_KEPT ** jax.random.uniform(overall, slope.shape)
    kept = jnp.maximum(most * jnp.exp(-2 * slope**2 * along), _LEAST_KEPT / 2)
    return _keeping(batch, _uniform(points, batch.mask.shape) < kept)


def noise(batch: Batch, key: PRNGKeyArray) -> Batch:
    """Moves every point by Gaussian noise, of another strength for each cloud."""
    strength, offsets = jax.random.split(key)
    deviations = jax.random.uniform(strength, (len(batch.mask), 1, 1), maxval=_MOST_NOISE)
    normal = jax.scipy.special.ndtri(_uniform(offsets, batch.points.shape))
    return batch._replace(points=batch.points + deviations * normal)


def outliers(batch: Batch, key: PRNGKeyArray) -> Batch:
    """Scatters a few points through the cube around the object, and takes away their labels."""
    share, choosing, placing = jax.random.split(key, 3)
    rates = jax.random.uniform(share, (len(batch.mask), 1), maxval=_MOST_OUTLIERS)
    moved = _uniform(choosing, batch.mask.shape) < rates
    places = 2 * _uniform(placing, batch.points.shape) - 1
    if batch.class_weights is not None:
        batch = batch._replace(labels=jnp.where(moved, UNLABELLED, batch.labels))
    return batch._replace(points=jnp.where(moved[..., None], places, batch.points))


def _visible(
    points: Float[Array, "n 3"], mask: Bool[Array, " n"], heading: Array, elevation: Array
) -> Bool[Array, " n"]:
    """Marks the points that are near the front of their pixel, for a distant viewer."""
    x, y, z = points.T
    across, ahead = _turned(x, y, heading)
    up, nearness = _turned(z, ahead, elevation)
    row, column = (jnp.clip((each + 1) / 2 * _PIXELS, 0, _PIXELS - 1) for each in (up, across))
    pixels = row.astype(jnp.int32) * _PIXELS + column.astype(jnp.int32)
    front = jnp.full(_PIXELS**2, -jnp.inf).at[pixels].max(jnp.where(mask, nearness, -jnp.inf))
    return nearness > front[pixels] - _DEPTH_OF_SURFACE


def _turned(x: Array, y: Array, angle: Array) -> tuple[Array, Array]:
    return x * jnp.cos(angle) - y * jnp.sin(angle), x * jnp.sin(angle) + y * jnp.cos(angle)


def _in_space(batch: Batch) -> Float[Array, "b n 3"]:
    return jnp.pad(batch.points, ((0, 0), (0, 0), (0, 3 - batch.points.shape[2])))


def _along_a_direction(
    batch: Batch, key: PRNGKeyArray
) -> tuple[Float[Array, "b n"], Float[Array, "b 1"]]:
    """Returns each point's place from 0 to 1 along a random direction, and a uniform draw."""
    (size, _, axes), (pointing, drawing) = batch.points.shape, jax.random.split(key)
    along = (batch.points * jax.random.normal(pointing, (size, 1, axes), jnp.float32)).sum(axis=2)
    along -= along.min(axis=1, keepdims=True, where=batch.mask, initial=jnp.inf)
    extent = along.max(axis=1, keepdims=True, where=batch.mask, initial=1e-12)
    return jnp.asarray(along / extent), jax.random.uniform(drawing, (size, 1), jnp.float32)


def _keeping(batch: Batch, kept: Bool[Array, "b n"]) -> Batch:
    """Masks the other points, unless none would be left."""
    kept &= batch.mask
    return batch._replace(mask=jnp.where(kept.any(axis=1, keepdims=True), kept, batch.mask))


def _uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draws between 0 and 1 from one seed for each cloud, which on a CPU is far quicker."""
    seeds = jax.random.bits(key, (shape[0], 1), jnp.uint32)
    bits = hashed(seeds, math.prod(shape[1:])).reshape(shape)
    return ((bits >> 9).astype(jnp.float32) + 0.5) / (1 << 23)
