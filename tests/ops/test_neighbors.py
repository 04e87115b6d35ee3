import functools
import re

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcnets import ops, parallel
from tests.helpers import on_x_axis, random_clouds
from tests.ops import oracles, quick


class BallQueryTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_spare_slots_repeat_the_first_hit(self):
        query = self.variant(functools.partial(ops.ball_query, radius=0.5, k=4))
        indices, valid = query(on_x_axis(0, 0.1, 9), on_x_axis(0, 5))
        assert indices.tolist() == [[0, 1, 0, 0], [0, 0, 0, 0]]
        assert valid.sum(axis=1).tolist() == [2, 0]
        assert ops.gather(np.array([[1.0], [2.0], [100.0]]), indices)[0].max() == 2

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_shell_keeps_its_center(self):
        query = self.variant(functools.partial(ops.ball_query, k=4))
        indices, valid = query(
            on_x_axis(0, 0.1, 0.3, 0.6), on_x_axis(0), radius=0.4, min_radius=0.2
        )
        assert indices[valid].tolist() == [0, 2]


def test_distances_survive_large_coordinates_at_any_matmul_precision(path):
    with path(), jax.default_matmul_precision("bfloat16"):
        far = on_x_axis(4096, 4097)
        indices, valid = quick.ball_query(far, far, radius=0.5, k=2)
        assert quick.ball_query(on_x_axis(10.003), on_x_axis(10.003), radius=0.1, k=1)[1].all()
    assert indices.tolist() == [[0, 0], [1, 1]]
    assert valid.tolist() == [[True, False], [True, False]]


@given(oracles.grid_clouds(), st.sampled_from([1, 45]), st.integers(0, 4), st.integers(1, 60))
def test_ball_query_matches_brute_force(path, cloud, k, inner, thickness):
    points, mask = cloud
    centers = np.random.default_rng(0).integers(-3, 4, (37, points.shape[1]))
    outer = inner + thickness
    with path():
        found = quick.ball_query(points, centers, radius=outer, k=k, min_radius=inner, mask=mask)
    expected = [oracles.slots(oracles.in_shell(points, mask, c, inner, outer), k) for c in centers]
    assert list(zip(found[0].tolist(), found[1].tolist(), strict=True)) == expected


@given(oracles.grid_clouds(), st.sampled_from([3, 45]))
def test_nearest_neighbors_match_brute_force(path, cloud, k):
    points, mask = cloud
    queries = np.random.default_rng(0).integers(-3, 4, (37, points.shape[1]))
    with path():
        found = quick.nearest_neighbors(points, queries, k=k, mask=mask)
    expected = [oracles.slots(oracles.by_distance(points, mask, query), k) for query in queries]
    assert list(zip(found[0].tolist(), found[1].tolist(), strict=True)) == expected


def test_a_cloud_too_large_for_one_table_of_distances(path, monkeypatch):
    monkeypatch.setattr(parallel, "device_memory", lambda: 1 << 29)  # Three trips, with padding.
    points = np.random.default_rng(0).integers(0, 200, (20_000, 3)).astype(np.float32)
    with path():
        nearest, _ = quick.nearest_neighbors(points, points[:500], k=4)
        indices, valid = quick.ball_query(points, points[:500], radius=9, k=64)
    table = sum(np.square(axis[:500, None] - axis) for axis in points.T).astype(np.int64)
    then_by_index = table * len(points) + np.arange(len(points))
    expected = np.sort(np.partition(then_by_index, 3)[:, :4]) % len(points)
    np.testing.assert_array_equal(nearest, expected)
    np.testing.assert_array_equal(np.asarray(indices)[np.asarray(valid)], np.nonzero(table < 81)[1])


@pytest.mark.parametrize(
    ("memory", "shape", "expected"),
    [(60 << 30, (1, 10**6), 2000), (60 << 30, (8, 10**5), 200), (None, (1, 500_000), 4000)],
    ids=["h100", "h100_batch", "cpu"],
)
def test_the_plain_form_takes_blocks_that_suit_the_device(monkeypatch, memory, shape, expected):
    monkeypatch.setattr(parallel, "device_memory", lambda: memory)
    cloud = jax.ShapeDtypeStruct((*shape, 3), np.float32)
    with ops.pure():
        program = str(jax.make_jaxpr(lambda x: ops.nearest_neighbors(x, x, k=16))(cloud))
    (trips,) = re.findall(r"length=(\d+)", program)
    assert expected / 2 < int(trips) <= expected


def test_a_center_that_is_not_finite_has_no_neighbors(path):
    with path():
        indices, valid = quick.nearest_neighbors(on_x_axis(5, 0), on_x_axis(np.nan), k=2)
    assert (indices.tolist(), valid.tolist()) == ([[0, 0]], [[False, False]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min_radius": 0.5}, "0.5 and 0.4"),
        ({"radius": float("nan")}, "nan"),
        ({"radius": np.array(-0.5)}, "-0.5"),
        ({"radius": np.ones(2)}, "one number"),
        ({"k": 0}, "at least 1, got 0"),
        ({"centers": np.zeros((2, 2))}, r"\(5, 3\) and \(2, 2\)"),
        ({"centers": np.zeros(3)}, r"centers must have shape .* got \(3,\)"),
    ],
)
def test_refuses_bad_arguments(changes, message):
    arguments = {"points": random_clouds(5, 3), "centers": np.zeros((2, 3)), "radius": 0.4, "k": 2}
    with pytest.raises(ValueError, match=message):
        ops.ball_query(**arguments | changes)
