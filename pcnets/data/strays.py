"""Finds the points that lie around an object, and are no part of it."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from pcnets import ops
from pcnets.data.batches import Batch
from pcnets.data.transforms import normalize
from pcnets.ops import sorting

_LEAST_POINTS = 32  # With fewer, any point may be all there is of a part.
_BULK = 0.9  # The share of the points that says how large and how dense the object is.
_GAP_RANK = 4  # The point itself is the first.
_ISOLATION = 2.5  # In gaps of the bulk.
_LEAST_GAP = 0.2  # In radii of the bulk, or the sparse end of a scan would go.
_MOST_FAR = 0.05  # More points than this share are a part, however far off.


def without_strays(batch: Batch) -> Batch:
    """Masks points that are isolated, and a few that lie beyond an empty shell around the rest.

    Neither the order of the points nor the pose or size of the object matters.
    """
    mask = jnp.asarray(batch.mask)
    points = jnp.asarray(normalize(batch, "cube").points)  # Or squares could overflow.
    radii = _radii(points, mask)
    radii = _radii(points, mask & (radii <= _quantile(radii, mask, _BULK)))

    neighbors = ops.nearest_neighbors(points, points, k=_GAP_RANK, mask=mask)[0]
    gaps = jnp.linalg.norm(ops.gather(points, neighbors[..., -1]) - points, axis=-1)
    widest = jnp.maximum(
        _ISOLATION * _quantile(gaps, mask, _BULK), _LEAST_GAP * _quantile(radii, mask, _BULK)
    )
    kept = mask & (gaps <= widest)
    kept &= radii <= _edge(radii, kept)
    return batch._replace(mask=jnp.where(mask.sum(1, keepdims=True) < _LEAST_POINTS, mask, kept))


def marked_near(points: Float[np.ndarray, "n d"]) -> Bool[np.ndarray, " n"]:
    """Marks the points that are not far out. It is enough to measure one cloud by, on the host."""
    radii = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return radii <= _ISOLATION * np.quantile(radii, 1 - _MOST_FAR, method="higher")


def _radii(points: Float[Array, "b n d"], counted: Bool[Array, "b n"]) -> Float[Array, "b n"]:
    """Returns each point's distance from the centroid of those that are counted."""
    centroids = points.mean(axis=1, keepdims=True, where=counted[..., None])
    return jnp.linalg.norm(points - jnp.nan_to_num(centroids), axis=-1)


def _edge(radii: Float[Array, "b n"], mask: Bool[Array, "b n"]) -> Float[Array, "b 1"]:
    """Returns the radius of the first outer point that the next is twice as far out as."""
    rising = _sorted(radii, mask)
    is_outer = jnp.arange(1, mask.shape[1] + 1) >= (1 - _MOST_FAR) * mask.sum(1, keepdims=True)
    is_edge = is_outer & (jnp.roll(rising, -1, axis=1) > 2 * rising) & (rising > 0)
    return rising.min(axis=1, keepdims=True, where=is_edge, initial=jnp.inf)


def _quantile(values: Array, mask: Array, share: float) -> Float[Array, "b 1"]:
    ranks = (share * mask.sum(axis=1, keepdims=True)).astype(jnp.int32)
    return jnp.take_along_axis(_sorted(values, mask), ranks, axis=1)


def _sorted(values: Float[Array, "b n"], mask: Bool[Array, "b n"]) -> Float[Array, "b n"]:
    """Sorts with padding last, by the operators' own sort, which on a CPU is far quicker."""
    values = jnp.where(mask, values, jnp.inf)
    order = sorting.order_by(sorting.ascending_keys(values[..., None]))
    return jnp.take_along_axis(values, order, axis=1)
