"""Ball query and nearest neighbors on the CPU."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Int, Int32

from pcnets.ops import sorting
from pcnets.ops.clouds import gather
from pcnets.ops.cpu.geometry import box_tree, candidates, tree_search
from pcnets.ops.cpu.geometry.curve import curve_order
from pcnets.ops.cpu.geometry.distances import by_axis, in_shell, squared_distances
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.simd import LANES, first_lane

type Hits = tuple[Int[Array, "b m k"], Int[Array, "b m"]]

# Below either size, reading a ball's points in order is quicker than building and walking a tree.
_TREE_POINTS, _TREE_CENTERS = 1 << 13, 1 << 9


def first_in_shell(
    points: Float[Array, "b n d"],
    mask: Bool[Array, "b n"],
    centers: Float[Array, "b m d"],
    *squared_radii: Float[Array, ""],
    k: int,
) -> Hits:
    """Returns the first `k` points in each center's shell, and how many were found."""
    if points.shape[1] > _TREE_POINTS and centers.shape[1] > _TREE_CENTERS:
        return search_tree(points, mask, centers, *squared_radii, k=k)
    parts = bridge.split_rows(centers)
    rows, total = parts.shape[2], centers.shape[1]
    indices, counts = bridge.run(
        _first_in_shell,
        [by_axis(points, mask)[:, None], parts, jnp.stack(squared_radii)[None, None]],
        [((rows, k), jnp.int32), ((rows,), jnp.int32)],
        batch_rank=2,
    )
    return bridge.join_rows(indices, total), bridge.join_rows(counts, total)


def search_tree(
    points: Float[Array, "b n d"],
    mask: Bool[Array, "b n"],
    queries: Float[Array, "b m d"],
    *squared_radii: Float[Array, ""],
    k: int,
) -> Hits:
    """Finds each query's nearest points in a `BoxTree`, or with radii, the first in its shell."""
    if points.shape[1] <= _TREE_POINTS:
        return _search_tree(points, mask, queries, squared_radii, k)
    # Each query then finds its part of the tree in cache, and a bound from the one before it.
    order = curve_order(queries, jnp.ones(queries.shape[:2], bool))
    indices, counts = _search_tree(points, mask, gather(queries, order), squared_radii, k)
    back = sorting.order_by(order.astype(jnp.uint32)[..., None])
    return gather(indices, back), jnp.take_along_axis(counts, back, axis=1)


def _search_tree(
    points: Array, mask: Array, queries: Array, squared_radii: Sequence[Array], k: int
) -> Hits:
    tree, parts = box_tree.build(points, mask), bridge.split_rows(queries)
    rows, total = parts.shape[2], queries.shape[1]
    tags, counts, *_ = bridge.run(
        tree_search.search,
        [
            *(array[:, None] for array in tree),
            parts,
            jnp.array(squared_radii, jnp.float32)[None, None],
        ],
        [
            ((rows, k), jnp.float32),
            ((rows,), jnp.int32),
            *candidates.scratch(k),
            ((tree_search.MAX_LEVELS,), jnp.int32),
            ((tree_search.MAX_LEVELS, LANES), jnp.float32),
        ],
        batch_rank=2,
    )
    return box_tree.index_of(bridge.join_rows(tags, total)), bridge.join_rows(counts, total)


@compiled
def _first_in_shell(
    coordinates: Float32[np.ndarray, "d n"],
    centers: Float32[np.ndarray, "m d"],
    squared_radii: Float32[np.ndarray, " 2"],
    indices: Int32[np.ndarray, "m k"],
    counts: Int32[np.ndarray, " m"],
) -> None:
    k = indices.shape[1]
    for row in range(len(centers)):
        center, count = centers[row], 0
        for first in range(0, coordinates.shape[1], LANES):
            lanes = in_shell(squared_distances(coordinates, first, center), squared_radii)
            while lanes and count < k:
                indices[row, count] = first + first_lane(lanes)
                count += 1
                lanes &= lanes - 1
            if count == k:
                break
        counts[row] = count
