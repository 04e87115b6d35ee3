"""Ball query and nearest neighbours on the CPU."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Int, Int32

from pcnets.ops.cpu import bridge
from pcnets.ops.cpu.compiler import compiled
from pcnets.ops.cpu.distances import by_axis, squared_distances
from pcnets.ops.cpu.simd import (
    LANES,
    count_lanes,
    first_lane,
    load,
    splat,
    store,
    where,
    whole_vectors,
)

Hits = tuple[Int[Array, "b m k"], Int[Array, "b m"]]


def first_in_shell(
    points: Float[Array, "b n d"],
    mask: Bool[Array, "b n"],
    centers: Float[Array, "b m d"],
    *squared_radii: Float[Array, ""],
    k: int,
) -> Hits:
    """See `ops.neighbors._first_in_shell`."""
    settings = [jnp.stack(squared_radii)[None, None]]
    return _search(_first_in_shell, points, mask, centers, k, settings, [])


def nearest(
    points: Float[Array, "b n d"],
    mask: Bool[Array, "b n"],
    queries: Float[Array, "b m d"],
    *,
    k: int,
) -> Hits:
    """See `ops.neighbors._nearest`."""
    lengths = whole_vectors(points.shape[1]), whole_vectors(2 * k)
    scratch = [((k,), jnp.float32), *(((1, length), jnp.float32) for length in lengths)]
    return _search(_nearest, points, mask, queries, k, [], scratch)


def _search(
    kernel: Callable[..., None],
    points: Float[Array, "b n d"],
    mask: Bool[Array, "b n"],
    centers: Float[Array, "b m d"],
    k: int,
    settings: list[Array],
    scratch: list[bridge.Output],
) -> Hits:
    parts = bridge.split_rows(centers)
    rows, total = parts.shape[2], centers.shape[1]
    indices, counts, *_ = bridge.run(
        kernel,
        [by_axis(points, mask)[:, None], parts, *settings],
        [((rows, k), jnp.int32), ((rows,), jnp.int32), *scratch],
        batch_rank=2,
    )
    return bridge.join_rows(indices, total), bridge.join_rows(counts, total)


@compiled
def _first_in_shell(
    coordinates: Float32[np.ndarray, "d n"],
    centers: Float32[np.ndarray, "m d"],
    squared_radii: Float32[np.ndarray, " 2"],
    indices: Int32[np.ndarray, "m k"],
    counts: Int32[np.ndarray, " m"],
) -> None:
    inner, outer, k = splat(squared_radii[0]), splat(squared_radii[1]), indices.shape[1]
    for row in range(len(centers)):
        center, count = centers[row], 0
        for first in range(0, coordinates.shape[1], LANES):
            distances = squared_distances(coordinates, first, center)
            lanes = (distances >= inner) & (distances < outer) | (distances == splat(0.0))
            while lanes and count < k:
                indices[row, count] = first + first_lane(lanes)
                count += 1
                lanes &= lanes - 1
            if count == k:
                break
        counts[row] = count


@compiled
def _nearest(
    coordinates: Float32[np.ndarray, "d n"],
    queries: Float32[np.ndarray, "m d"],
    indices: Int32[np.ndarray, "m k"],
    counts: Int32[np.ndarray, " m"],
    kept: Float32[np.ndarray, " k"],
    distances: Float32[np.ndarray, "1 n"],
    minima: Float32[np.ndarray, "1 sets"],
) -> None:
    k = len(kept)
    for row in range(len(queries)):
        bound, count = splat(_measure(coordinates, queries[row], k, distances, minima)), 0
        for slot in range(k):
            kept[slot] = np.inf
        for first in range(0, coordinates.shape[1], LANES):
            lanes = bound >= load(distances, 0, first)
            while lanes:
                index = first + first_lane(lanes)
                lanes &= lanes - 1
                distance, slot = distances[0, index], min(count, k - 1)
                if distance < kept[k - 1]:
                    while slot > 0 and kept[slot - 1] > distance:
                        kept[slot], indices[row, slot] = kept[slot - 1], indices[row, slot - 1]
                        slot -= 1
                    kept[slot], indices[row, slot] = distance, index
                    count = min(count + 1, k)
        counts[row] = count


@compiled
def _measure(
    coordinates: np.ndarray, query: np.ndarray, k: int, distances: np.ndarray, minima: np.ndarray
) -> float:
    """Fills `distances`, and returns a bound on the k-th least that spares most insertions.

    The points are dealt into at least 2k sets, and the bound is the k-th least of their minima.
    """
    sets = minima.shape[1]
    for offset in range(0, sets, LANES):
        least = splat(np.inf)
        for first in range(offset, coordinates.shape[1], sets):
            measured = squared_distances(coordinates, first, query)
            store(distances, 0, first, measured)
            least = where(measured < least, measured, least)
        store(minima, 0, offset, least)
    bound = np.inf
    for candidate in range(sets):
        value, within = minima[0, candidate], 0
        for offset in range(0, sets, LANES):
            within += count_lanes(splat(value) >= load(minima, 0, offset))
        bound = min(bound, value if within >= k else np.inf)
    return bound
