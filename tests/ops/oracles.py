"""Brute-force answers in Python integers, and clouds on a grid, where distances are exact."""

import numpy as np
from hypothesis import strategies as st


@st.composite
def grid_clouds(draw, shapes=((1, 2), (33, 5), (70, 3))):
    """Points full of ties and duplicates, and a mask whose padding holds NaN or a wild value.

    Each shape is a program to compile, so there are few, and masks give the sizes between them.
    """
    shape = draw(st.sampled_from(shapes))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    reach = draw(st.sampled_from([1, 3, 40]))
    points = rng.integers(-reach, reach + 1, shape).astype(np.float32)
    mask = rng.random(shape[0]) < draw(st.sampled_from([0.0, 0.1, 0.3, 0.8, 1.0, 1.0]))
    points[~mask] = draw(st.sampled_from([np.nan, np.inf, 1e30, 0.0]))
    return points, mask


def squared(a, b):
    return sum((int(x) - int(y)) ** 2 for x, y in zip(a, b, strict=True))


def farthest_points(points, mask, start):
    left = [i for i in range(len(points)) if mask[i] and i != start]
    picked = [start] if mask.any() else []
    while left:
        gaps = [min(squared(points[i], points[j]) for j in picked) for i in left]
        picked.append(left.pop(gaps.index(max(gaps))))
    return picked + [i for i in range(len(points)) if not mask[i]]


def outermost(points, mask):
    real = np.flatnonzero(mask)
    if not len(real):
        return 0
    twice_center = points[real].min(0) + points[real].max(0)
    return max(real, key=lambda i: (squared(2 * points[i], twice_center), -i))


def in_shell(points, mask, center, inner, outer):
    distances = {i: squared(points[i], center) for i in np.flatnonzero(mask)}
    return [i for i, d in distances.items() if inner**2 <= d < outer**2 or d == 0]


def by_distance(points, mask, query):
    return sorted(np.flatnonzero(mask), key=lambda i: squared(points[i], query))


def slots(hits, k):
    """A list of hits as `(indices, valid)`."""
    return (list(hits) + list(hits[:1] or [0]) * k)[:k], [slot < len(hits) for slot in range(k)]


def kdtree(points, members, node=0, axes=None, given=None):
    """Leaf order and `{node: axis}` by recursion, on the widest axes unless they are `given`."""
    axes = {} if axes is None else axes
    if len(members) == 1:
        return members, axes
    axis = axes[node] = np.ptp(points[members], axis=0).argmax() if given is None else given[node]
    members, half = (
        sorted(members, key=lambda i: (points[i, axis], *points[i], i)),
        len(members) // 2,
    )
    left, _ = kdtree(points, members[:half], 2 * node + 1, axes, given)
    right, _ = kdtree(points, members[half:], 2 * node + 2, axes, given)
    return left + right, axes
