"""Loops over clouds of many sizes, without `jit`."""

import contextlib

import chex
import jax
import numpy as np
import psutil
import pytest

from pcnets import ops, parallel
from pcnets.ops import sizes
from tests.helpers import random_clouds
from tests.ops import quick

KEY = jax.random.key(0)
CALLS = {
    "ball_query": lambda x, mask: ops.ball_query(x, x[:, ::3], radius=2.5, k=5, mask=mask),
    "canonical_order": lambda x, mask: ops.canonical_order(x, 9, mask=mask, key=KEY, features=x),
    "farthest_point_sample": lambda x, mask: ops.farthest_point_sample(
        x, x.shape[1] // 2, mask=mask, key=KEY
    ),
    "gather": lambda x, mask: ops.gather(x, np.where(mask, -2, 999)[..., None]),
    "interpolate": lambda x, mask: ops.interpolate(x, x, x[:, ::3], mask=mask),
    "nearest_neighbors": lambda x, mask: ops.nearest_neighbors(x, x[:, ::3], k=9, mask=mask),
}


def clouds(count):
    """Two clouds full of ties, the second of which has only a few real points."""
    points = np.round(4 * random_clouds(2, count, 3, seed=count))
    return points, np.arange(count) % np.array([[2], [13]]) == 1


@pytest.fixture
def after_many_shapes(monkeypatch):
    monkeypatch.setattr(sizes.Shapes, "_few", property(lambda _: 0), raising=False)


@contextlib.contextmanager
def counting_programs():
    compiled = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.usefixtures("after_many_shapes")
@pytest.mark.parametrize("name", CALLS)
def test_sizes_share_a_program_and_get_their_own_results(name):
    found = CALLS[name](*jax.device_put(clouds(70)))
    assert all(isinstance(array, jax.Array) for array in jax.tree.leaves(found))
    with counting_programs() as compiled:
        for count in range(65, 97):
            CALLS[name](*clouds(count))
        assert not compiled
        expected = quick.jit(lambda: CALLS[name](*clouds(70)))()  # Constants, but under a trace.
        assert compiled
    chex.assert_trees_all_close(found, expected, atol=1e-6)


@pytest.mark.usefixtures("after_many_shapes")
def test_padding_hides_no_mistake():
    points, mask = clouds(70)
    with pytest.raises(ValueError, match=r"shape \(2, 70\), got bool \(2, 69\)"):
        ops.nearest_neighbors(points, points, k=1, mask=mask[:, 1:])
    with pytest.raises(ValueError, match="71 of 70"):
        ops.farthest_point_sample(points, 71)


def test_the_first_few_shapes_keep_their_own_programs():
    shapes = sizes.Shapes(few=2)
    found = [shapes.are_too_many(np.zeros((count, 3))) for count in (5, 6, 7, 5, 8, 6)]
    assert found == [False, False, True, False, True, False]


def test_any_new_program_makes_room(monkeypatch):
    calls = []
    monkeypatch.setattr(parallel, "make_room_for_programs", lambda: calls.append(None))
    for _ in range(2):
        ops.build_kdtree(np.zeros((7, 1, 2), np.float32))
    assert len(calls) == 1


@pytest.mark.release
def test_450_sizes_take_few_memory_maps():
    before = len(psutil.Process().memory_maps(grouped=False))
    for count in range(1000, 1450):
        points = random_clouds(count, 3)
        centers = ops.gather(points, ops.farthest_point_sample(points, count // 4))
        indices, _ = ops.ball_query(points, centers, radius=0.2, k=16)
        assert ops.gather(points, indices).shape == (count // 4, 16, 3)
        assert ops.interpolate(centers, centers, points).shape == (count, 3)
    assert len(psutil.Process().memory_maps(grouped=False)) < before + 10_000
