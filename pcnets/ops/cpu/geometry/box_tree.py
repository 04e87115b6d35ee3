"""A bounding volume hierarchy, which lets kernels skip the distant parts of a cloud.

Points are sorted along a Z-order curve. A leaf is one SIMD vector of points, and a node's children
are one vector of boxes. Any order would give exact results; a good one only gives them sooner.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Int

from pcnets.ops.clouds import pad_to
from pcnets.ops.cpu.geometry.curve import curve_order
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned
from pcnets.ops.cpu.runtime.simd import LANES, Vector, load, smallest, splat, where, whole_vectors

# A tag is a point's index as the bits of a float, so that vectors can compare it. The offset keeps
# it clear of the subnormal numbers, which XLA's threads take for zero.
TAG_OFFSET = 1 << 23
_INFINITE_TAG = 0x7F800000


class BoxTree(NamedTuple):
    """The tree's arrays. Nodes are numbered from the leaves up, and the last vector is the root.

    Attributes:
        points: A row for each coordinate, then a row of tags.
        low: Each node's minimum of each of those rows.
        high: Each node's maximum of each coordinate.
        children: Each node's first child, which is a point for a leaf and a node otherwise.
    """

    points: Float[Array, "b d+1 n"]
    low: Float[Array, "b d+1 nodes"]
    high: Float[Array, "b d nodes"]
    children: Int[Array, "1 nodes"]


def build(points: Float[Array, "b n d"], mask: Bool[Array, "b n"]) -> BoxTree:
    """Builds the tree of each cloud."""
    (_, count, axes), order = points.shape, curve_order(points, mask)
    leaves = whole_vectors(count) // LANES
    rows, ends = bridge.run(
        _lay_out,
        [points, mask, order],
        [((axes + 1, leaves * LANES), jnp.float32), ((2 * axes + 1, leaves), jnp.float32)],
    )
    levels, children, first = [], [], 0
    while True:
        count = ends.shape[2]
        children.append(first + LANES * np.minimum(np.arange(whole_vectors(count)), count - 1))
        first = sum(level.shape[2] for level in levels)
        levels.append(pad_to(ends, 2, whole_vectors(count), jnp.inf))
        if count == 1:
            break
        ends = levels[-1].reshape(*ends.shape[:2], whole_vectors(count) // LANES, LANES).min(axis=3)
    low, negated = jnp.split(jnp.concatenate(levels, axis=2), [axes + 1], axis=1)
    return BoxTree(rows, low, -negated, jnp.asarray(np.concatenate(children), jnp.int32)[None])


def index_of(tags: Float32[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Converts tags back to the indices of their points."""
    return jax.lax.bitcast_convert_type(tags, jnp.int32) - TAG_OFFSET


@compiled
def squared_box_distances(
    low: Float32[np.ndarray, "d+1 nodes"],
    high: Float32[np.ndarray, "d nodes"],
    first: int,
    center: Float32[np.ndarray, " d"],
) -> Vector:
    """Returns the squared distances from `center` to the vector of boxes that starts at `first`.

    Even after rounding, none exceeds the squared distance to a point in its box.
    """
    total = zero = splat(0.0)
    for axis in range(len(center)):
        before = load(low, axis, first) - splat(center[axis])
        beyond = splat(center[axis]) - load(high, axis, first)
        gap = where(before > beyond, before, beyond)
        gap = where(gap > zero, gap, zero)
        total = total + gap * gap
    return total


@compiled
def squared_corner_distances(
    low: Float32[np.ndarray, "d+1 nodes"],
    high: Float32[np.ndarray, "d nodes"],
    first: int,
    center: Float32[np.ndarray, " d"],
) -> Vector:
    """Returns the squared distances to the boxes' farthest corners, which no point's exceeds."""
    total = splat(0.0)
    for axis in range(len(center)):
        back = splat(center[axis]) - load(low, axis, first)
        ahead = load(high, axis, first) - splat(center[axis])
        reach = where(back > ahead, back, ahead)
        total = total + reach * reach
    return total


@compiled
def _lay_out(
    points: Float32[np.ndarray, "n d"],
    mask: Bool[np.ndarray, " n"],
    order: Int[np.ndarray, " n"],
    rows: Float32[np.ndarray, "d+1 padded"],
    ends: Float32[np.ndarray, "2*d+1 leaves"],
) -> None:
    """Writes the sorted points to `rows`, and each leaf's bounds to `ends`.

    The bounds are the minimum of each row, then the minimum of each negated coordinate.
    """
    axes, tags, never = points.shape[1], rows[points.shape[1]].view(np.int32), splat(np.inf)
    for place in range(rows.shape[1]):
        index = unsigned(order[min(place, len(order) - 1)])
        is_real = place < len(order) and mask[index]
        for axis in range(axes):
            rows[axis, place] = points[index, axis] if is_real else np.nan
        tags[place] = index + TAG_OFFSET if place < len(order) else _INFINITE_TAG
    for leaf in range(ends.shape[1]):
        for row in range(len(ends)):
            values = load(rows, row % (axes + 1), leaf * LANES)
            values = values if row <= axes else splat(0.0) - values
            ends[row, leaf] = smallest(where(values == values, values, never))
