"""The kernel that finds each query's `k` points with the smallest keys in a `BoxTree`.

For nearest neighbors a point's key is its distance. For a ball query it is its tag if it lies in
the shell, and infinite if not. Ties go to the lowest tag.
"""

import numpy as np
from jaxtyping import Float32, Int32

from pcnets.ops.cpu.geometry.box_tree import squared_box_distances
from pcnets.ops.cpu.geometry.distances import in_shell, squared_distances
from pcnets.ops.cpu.runtime.arrays import Matrix
from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.simd import (
    LANES,
    Vector,
    count_lanes,
    first_lane,
    load,
    smallest,
    splat,
    store,
    where,
    whole_vectors,
)

MAX_LEVELS = 9
_KEY, _TAG = 0, 1
_FINITE = np.finfo(np.float32).max
_FEW = 8
_SLACK = 8  # Candidates beyond 2k that may pile up before they are ranked.


def capacity(k: int) -> int:
    """Returns how many candidates the kernel may hold at once."""
    return whole_vectors(2 * k + _SLACK) + 2 * LANES


@compiled
def search(
    points: Matrix,
    low: Matrix,
    high: Matrix,
    children: Int32[np.ndarray, " nodes"],
    queries: Float32[np.ndarray, "m d"],
    squared_radii: Float32[np.ndarray, " 2_or_0"],
    tags: Float32[np.ndarray, "m k"],
    counts: Int32[np.ndarray, " m"],
    found: Float32[np.ndarray, "2 room"],
    spare: Float32[np.ndarray, "2 room"],
    firsts: Int32[np.ndarray, " levels"],
    bounds: Float32[np.ndarray, "levels lanes"],
) -> None:
    """Searches depth first, and always enters the box with the lowest bound on its keys."""
    k, leaves, is_ball = tags.shape[1], points.shape[1] // LANES, len(squared_radii) > 0
    tag_row, never = len(high), splat(np.inf)
    for row in range(len(queries)):
        query, count, limit, worst = queries[row], 0, k, _FINITE
        if row and not is_ball and counts[row - 1] == k:
            worst = _distance_bound(queries[row - 1], found[_KEY, k - 1], query)
        node, level = len(children) - LANES, -1
        while True:
            first = children[node]
            if node < leaves:
                keys = squared_distances(points, first, query)
                if is_ball:
                    keys = where(in_shell(keys, squared_radii), load(points, tag_row, first), never)
                store(spare, _KEY, 0, keys)
                if k <= _FEW and count < k:
                    worst = min(worst, _kth_distinct(keys, k))
                lanes = splat(worst) >= keys
                while lanes:
                    lane = first_lane(lanes)
                    found[_KEY, count] = spare[_KEY, lane]
                    found[_TAG, count] = points[tag_row, first + lane]
                    count, lanes = count + 1, lanes & lanes - 1
                if count >= limit:
                    _sort(found, count, spare)
                    count, limit, worst = k, 2 * k + _SLACK, found[_KEY, k - 1]
            else:
                keys = squared_box_distances(low, high, first, query)
                if is_ball:
                    keys = where(splat(squared_radii[1]) >= keys, load(low, tag_row, first), never)
                level += 1
                firsts[level] = first
                store(bounds, level, 0, keys)

            while level >= 0 and not splat(worst) >= load(bounds, level, 0):
                level -= 1
            if level < 0:
                break
            keys = load(bounds, level, 0)
            lane = first_lane(keys == splat(smallest(keys)))
            store(bounds, level, 0, where(1 << lane, never, keys))
            node = firsts[level] + lane

        _sort(found, count, spare)
        counts[row] = min(count, k)
        for slot in range(k):
            tags[row, slot] = found[_TAG, slot]


@compiled
def _distance_bound(earlier: np.ndarray, squared_radius: float, query: np.ndarray) -> np.float32:
    """Bounds a query's k-th squared distance by an earlier query's, with a margin for rounding."""
    apart = 0.0
    for axis in range(len(query)):
        apart += np.float64(query[axis] - earlier[axis]) ** 2
    reach = (np.sqrt(apart) + np.sqrt(squared_radius + 1e-30)) ** 2
    return np.float32(min(1.001 * reach, _FINITE))


@compiled
def _kth_distinct(keys: Vector, k: int) -> np.float32:
    """Returns an upper bound on the k-th smallest key, to spare ranking most of a first leaf."""
    bound = np.float32(-np.inf)
    for _ in range(k):
        bound = smallest(where(keys > splat(bound), keys, splat(np.inf)))
    return bound


@compiled
def _sort(found: Matrix, count: int, spare: Matrix) -> None:
    """Sorts the candidates without branching, by counting how many come before each."""
    store(found, _KEY, count, splat(np.inf))
    for slot in range(count):
        key, tag, rank = splat(found[_KEY, slot]), splat(found[_TAG, slot]), 0
        for first in range(0, count, LANES):
            keys = load(found, _KEY, first)
            rank += count_lanes((keys < key) | (keys == key) & (load(found, _TAG, first) < tag))
        spare[_KEY, rank], spare[_TAG, rank] = found[_KEY, slot], found[_TAG, slot]
    for first in range(0, count, LANES):
        store(found, _KEY, first, load(spare, _KEY, first))
        store(found, _TAG, first, load(spare, _TAG, first))
