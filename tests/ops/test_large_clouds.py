"""The sizes at which the CPU kernels walk a tree, against NumPy on a grid full of ties."""

import functools
import itertools

import numpy as np
import pytest

from pcnets import ops

COUNT = 40_000  # Three levels of boxes.
# Of one shape, so they share programs.
KINDS = "plain", "repeats", "sparse", "sorted", "stray", "far_stray", "misses", "line"


@functools.cache
def cloud(kind):
    rng = np.random.default_rng(0)
    axes = {"flat": 2, "wide": 5}.get(kind, 3)
    reach = 2 if kind == "repeats" else 60
    points = rng.integers(-reach, reach, (COUNT, axes)).astype(np.float32)
    mask = rng.random(COUNT) < (0.005 if kind == "sparse" else 0.9)
    if kind == "sorted":
        points = points[np.lexsort(points.T)]
    if kind == "stray":
        points[mask.argmax()] = 2000
    if kind == "far_stray":  # From there, all the other points are equally far.
        points[mask.argmax()] = 2.0**40
    if kind == "misses":
        points[rng.random(COUNT) < 0.5] = 0
    if kind == "line":
        points[:] = points[:, :1]
    points[~mask] = np.nan
    return points, mask


def distances(points, center):
    return np.fmin(
        sum(np.square(axis - at) for axis, at in zip(points.T, center, strict=True)), np.inf
    )


@pytest.mark.parametrize("kind", [*KINDS, "flat", "wide"])
def test_sampling(kind):
    points, mask = cloud(kind)
    priorities, expected = np.where(mask, np.inf, -1), [mask.argmax()]
    for _ in range(399):
        priorities = np.minimum(priorities, distances(points, points[expected[-1]]))
        priorities[expected[-1]] = -2
        expected.append(priorities.argmax())
    np.testing.assert_array_equal(
        ops.farthest_point_sample(points, 400, start=expected[0]), expected
    )


def test_the_canonical_order_is_that_of_plain_jax():
    points = cloud("plain")[0][:9000]
    with ops.pure():
        expected = ops.canonical_order(points, 300)
    np.testing.assert_array_equal(ops.canonical_order(points, 300), expected)


@pytest.mark.parametrize(
    ("kind", "k"), [*itertools.product(KINDS, [3, 256]), ("flat", 3), ("wide", 70)]
)
def test_searches(kind, k):
    points, _ = cloud(kind)
    queries = np.random.default_rng(1).integers(-70, 70, (600, points.shape[1])).astype(np.float32)
    queries[::2] = np.nan_to_num(points[:300])
    nearest = ops.nearest_neighbors(points, queries, k=k)
    in_shell = ops.ball_query(points, queries, radius=12.0, min_radius=3.0, k=k)
    for row in range(0, 600, 7):
        squared = distances(points, queries[row])
        inside = np.flatnonzero((squared >= 9) & (squared < 144) | (squared == 0))
        near = np.flatnonzero((squared <= np.partition(squared, k)[k]) & (squared < np.inf))
        for (indices, valid), expected in (
            (nearest, near[squared[near].argsort(kind="stable")]),
            (in_shell, inside),
        ):
            assert (
                np.asarray(indices)[row, np.asarray(valid)[row]].tolist() == expected[:k].tolist()
            )


def test_a_cloud_of_nothing_but_padding():
    points = np.full((COUNT, 3), np.nan, np.float32)
    assert ops.farthest_point_sample(points, 400, start=np.int64(0)).tolist() == list(range(400))
    assert not ops.nearest_neighbors(points, np.zeros((600, 3), np.float32), k=3)[1].any()
