"""The three perpendicular axes that most of an object's surfaces and edges lie along."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pcnets import ops
from pcnets.data.batches import Batch

_STRIDE, _PATCH_POINTS = 2, 8
_FRAMES, _HEADINGS = 3000, 45  # Any frame is within about 5° of one, and any heading within 1°.
_WHOLE_SHAPE = 0.3  # The weight of the principal axes, which decide for a shape with no flat side.


class Axes(NamedTuple):
    """A shape's own axes.

    Attributes:
        frame: The axes as columns, in no particular order or sense.
        misfits: For the file's x, y and z, the share of the fit that is lost if it must be an axis.
    """

    frame: Float[Array, "b 3 3"]
    misfits: Float[Array, "b 3"]


def dominant_axes(batch: Batch, *, is_upright: bool) -> Axes:
    """Finds each cloud's axes. If the clouds are upright, z is one of them."""
    points, mask = jnp.asarray(batch.points), jnp.asarray(batch.mask)
    near, valid = ops.nearest_neighbors(points, points[:, ::_STRIDE], k=_PATCH_POINTS, mask=mask)
    patches = _covariances(ops.gather(points, near), valid & mask[:, ::_STRIDE, None])
    # A flat patch's adjugate is its normal times itself, which spares finding eigenvectors.
    adjugates = jnp.cross(jnp.roll(patches, -1, axis=-2), jnp.roll(patches, -2, axis=-2))
    moments = _fourth_moments(adjugates)
    moments += _WHOLE_SHAPE * _fourth_moments(_covariances(points[:, None], mask[:, None]))

    frames, fourth_powers = _candidates(is_upright)
    fits, about_z = moments @ fourth_powers.T, _candidates(True)[1].reshape(-1, 3, 3, 3, 3)
    about_each = [np.roll(about_z, axis + 1, (1, 2, 3, 4)).reshape(-1, 81) for axis in range(3)]
    forced = jnp.stack([(moments @ each.T).max(axis=1) for each in about_each], axis=1)
    misfits = 1 - forced / jnp.maximum(fits.max(axis=1, keepdims=True), 1e-20)
    return Axes(jnp.asarray(frames)[fits.argmax(axis=1)], jnp.maximum(misfits, 0))


def _covariances(groups: Float[Array, "b m k 3"], valid: Array) -> Float[Array, "b m 3 3"]:
    centroids = jnp.nan_to_num(groups.mean(axis=2, keepdims=True, where=valid[..., None]))
    offsets = jnp.where(valid[..., None], groups - centroids, 0)
    return offsets.mT @ offsets


def _fourth_moments(matrices: Float[Array, "b m 3 3"]) -> Float[Array, "b 81"]:
    """Returns the mean outer product of the matrices with themselves, each scaled to trace 1."""
    traces = jnp.trace(matrices, axis1=2, axis2=3)[..., None]
    flat = matrices.reshape(*matrices.shape[:2], 9) / jnp.maximum(traces, 1e-20)
    return (flat.mT @ flat).reshape(-1, 81) / flat.shape[1]


@functools.cache
def _candidates(is_upright: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns frames, the identity first, and for each the sum of its axes' fourth powers."""
    if is_upright:
        vectors = np.linspace(0, np.tan(np.pi / 4), _HEADINGS, endpoint=False)[:, None] * [0, 0, 1]
    else:
        # As Rodrigues vectors, the frames nearest to the identity fill this cube without corners.
        steps = np.linspace(-1, 1, round(_FRAMES ** (1 / 3)) | 1) * np.tan(np.pi / 8)
        vectors = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
        vectors = vectors[np.argsort(np.abs(vectors).sum(axis=1), kind="stable")]
    cross = np.cross(np.eye(3), vectors[:, None])
    frames = np.linalg.solve(np.eye(3) - cross, np.eye(3) + cross)  # Cayley's transform.
    squares = np.einsum("gia,gja->gaij", frames, frames).reshape(-1, 3, 9)
    return frames.astype(np.float32), (squares.mT @ squares).reshape(-1, 81).astype(np.float32)
