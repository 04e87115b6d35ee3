"""The kernel that finds each query's `k` points with the smallest keys in a `BoxTree`.

For nearest neighbors a point's key is its distance. For a ball query it is its tag if it lies in
the shell, and infinite if not. Ties go to the lowest tag.
"""

import numpy as np
from jaxtyping import Float32, Int32

from pcnets.ops.cpu.geometry import candidates
from pcnets.ops.cpu.geometry.box_tree import squared_box_distances, squared_corner_distances
from pcnets.ops.cpu.geometry.candidates import KEY, TAG, precede
from pcnets.ops.cpu.geometry.distances import in_shell, squared_distances
from pcnets.ops.cpu.runtime.arrays import Matrix
from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.simd import (
    LANES,
    Vector,
    first_lane,
    load,
    smallest,
    splat,
    store,
    where,
)

MAX_LEVELS = 9
_FINITE, _NO_TAG = np.finfo(np.float32).max, np.float32(np.inf)
_FEW = 8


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
    buckets: Int32[np.ndarray, "2 room"],
    firsts: Int32[np.ndarray, " levels"],
    bounds: Float32[np.ndarray, "levels lanes"],
) -> None:
    """Searches depth first, and always enters the box with the lowest bound on its keys.

    A box whose bound equals the worst key so far is skipped unless it has a lower tag. Otherwise
    each query would visit all of a heap of coincident points.
    """
    k, leaves, is_ball = tags.shape[1], points.shape[1] // LANES, len(squared_radii) > 0
    tag_row, never = len(high), splat(np.inf)

    def walk(query: np.ndarray, worst: np.float32) -> int:
        """Leaves the best points whose key is at most `worst` in `found`, and counts them."""
        count, ranked, worst_tag = 0, 0, _NO_TAG
        limit = candidates.most(k) if k > _FEW and worst < _FINITE else k
        node, level = len(children) - LANES, -1
        while True:
            first = children[node]
            if node < leaves:
                keys, own = squared_distances(points, first, query), load(points, tag_row, first)
                if is_ball:
                    keys = where(in_shell(keys, squared_radii), own, never)
                store(spare, KEY, 0, keys)
                if k <= _FEW and count < k:
                    worst = min(worst, _kth_distinct(keys, k))
                lanes = precede(keys, own, worst, worst_tag)
                while lanes:
                    lane = first_lane(lanes)
                    found[KEY, count] = spare[KEY, lane]
                    found[TAG, count] = points[tag_row, first + lane]
                    count, lanes = count + 1, lanes & lanes - 1
                if count >= limit:
                    candidates.rank(found, count, k, spare, buckets)
                    count, ranked, limit = k, k, candidates.most(k)
                    worst, worst_tag = found[KEY, k - 1], found[TAG, k - 1]
            else:
                keys = squared_box_distances(low, high, first, query)
                if is_ball:
                    lanes = _may_reach_shell(keys, low, high, first, query, squared_radii)
                    keys = where(lanes, load(low, tag_row, first), never)
                level += 1
                firsts[level] = first
                store(bounds, level, 0, keys)

            while level >= 0 and not precede(
                load(bounds, level, 0), load(low, tag_row, firsts[level]), worst, worst_tag
            ):
                level -= 1
            if level < 0:
                break
            keys = load(bounds, level, 0)
            lane = _first_in_line(keys, load(low, tag_row, firsts[level]))
            store(bounds, level, 0, where(1 << lane, never, keys))
            node = firsts[level] + lane

        if count > ranked:
            candidates.rank(found, count, k, spare, buckets)
        return min(count, k)

    count = 0
    for row in range(len(queries)):
        apart = _distance(queries[row - 1], queries[row]) if row else np.inf
        if apart > 0:  # Otherwise `found` holds the answer already.
            worst = _FINITE
            if count == k and not is_ball:
                worst = _distance_bound(found[KEY, k - 1], apart)
            count = walk(queries[row], worst)
        counts[row] = count
        for slot in range(k):
            tags[row, slot] = found[TAG, slot]


@compiled
def _may_reach_shell(
    distances: Vector,
    low: Matrix,
    high: Matrix,
    first: int,
    center: np.ndarray,
    squared_radii: np.ndarray,
) -> int:
    """Returns a bit mask of the boxes, at these squared distances, that a ball query must enter."""
    lanes = distances < splat(squared_radii[1])
    if squared_radii[0] > 0:
        lanes &= squared_corner_distances(low, high, first, center) >= splat(squared_radii[0])
    return lanes | (distances == splat(0.0))


@compiled
def _first_in_line(keys: Vector, tags: Vector) -> int:
    """Returns the lane of the smallest key, and among equal keys that of the lowest tag."""
    lanes = keys == splat(smallest(keys))
    if lanes & lanes - 1:
        tags = where(lanes, tags, splat(np.inf))
        lanes = tags == splat(smallest(tags))
    return first_lane(lanes)


@compiled
def _distance(earlier: np.ndarray, query: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(query)):
        total += (np.float64(query[axis]) - earlier[axis]) ** 2
    return np.sqrt(total)


@compiled
def _distance_bound(squared_radius: float, apart: float) -> np.float32:
    """Bounds a query's k-th squared distance by an earlier query's, with a margin for rounding."""
    reach = (apart + np.sqrt(squared_radius + 1e-30)) ** 2
    return np.float32(min(1.001 * reach, _FINITE))


@compiled
def _kth_distinct(keys: Vector, k: int) -> np.float32:
    """Returns an upper bound on the k-th smallest key, to spare ranking most of a first leaf."""
    bound = np.float32(-np.inf)
    for _ in range(k):
        bound = smallest(where(keys > splat(bound), keys, splat(np.inf)))
    return bound
