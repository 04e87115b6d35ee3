"""What keeps the tree quick on odd clouds, shown by what it reads and never by a clock."""

import jax
import numpy as np
import pytest

from pcnets.ops.cpu.geometry import box_tree, neighbors
from pcnets.ops.cpu.geometry.curve import curve_order
from pcnets.ops.cpu.runtime.simd import LANES
from tests.helpers import random_clouds
from tests.ops import quick

COUNT = 1 << 14
MASK = np.ones((1, COUNT), bool)
order_of = quick.jit(curve_order)


def leaves_around_a_point(points):
    """The mean number of leaves whose boxes hold a point, all of which a search must read."""
    order = np.asarray(order_of(points[None], MASK))[0]
    assert np.array_equal(np.sort(order), np.arange(COUNT))
    leaves, probes = points[order].reshape(-1, LANES, points.shape[1]), points[-200:, None]
    return ((leaves.min(1) <= probes) & (probes <= leaves.max(1))).all(-1).sum(-1).mean()


@pytest.mark.parametrize("strays", [[1e4], [1e9], [-3e38, 3e38], 10.0 ** np.arange(1, 38)])
def test_strays_leave_the_boxes_tight(strays):
    points = random_clouds(COUNT, 3)
    usual = leaves_around_a_point(points)
    points[: len(strays)] = np.array(strays)[:, None]
    assert leaves_around_a_point(points) < 2 * usual < 20


def test_the_curve_follows_the_widest_axes():
    points = np.hstack([np.zeros((COUNT, 3), np.float32), random_clouds(COUNT, 2)])
    assert leaves_around_a_point(points) < 10


@pytest.mark.parametrize(
    ("squared_radii", "expected"),
    [((), [0, 1, 2]), ((5.0, 99.0), []), ((0.0, 4.0), [])],
    ids=["nearest", "inside_a_shell", "on_a_balls_edge"],
)
def test_a_heap_of_coincident_points_is_not_read(monkeypatch, squared_radii, expected):
    """All leaves but the first move onto the query, without their boxes, to be found if read."""
    build = box_tree.build

    def with_bait(points, mask):
        tree = build(points, mask)
        return tree._replace(points=tree.points.at[:, :3, LANES:].set(0))

    monkeypatch.setattr(box_tree, "build", with_bait)
    heap = np.tile(np.float32([2, 0, 0]), (1, 4096, 1))
    search = quick.jit(lambda *arrays: neighbors.search_tree(*arrays, *squared_radii, k=3))
    indices, counts = jax.device_get(search(heap, MASK[:, :4096], np.zeros((1, 1, 3), np.float32)))
    assert indices[0, 0, : counts[0, 0]].tolist() == expected
