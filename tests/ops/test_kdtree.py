import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcnets import ops
from tests.helpers import on_x_axis, random_clouds
from tests.ops import oracles, quick

KEY = jax.random.key(0)
CLOUDS = oracles.grid_clouds(shapes=((1, 3), (2, 1), (8, 5), (32, 3))).map(
    lambda cloud: np.where(cloud[1][:, None], cloud[0], 0)
)


class KdTreeTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_splits_the_widest_axis_of_each_node(self):
        order, axes = self.variant(ops.build_kdtree)(np.array([[9, 0], [0, 3], [1, 0], [7, 1]]))
        assert (order.tolist(), axes.tolist()) == ([2, 1, 3, 0], [0, 1, 0])


@given(CLOUDS)
def test_matches_recursion(path, points):
    with path():
        order, axes = quick.build_kdtree(points)
    assert (order.tolist(), dict(enumerate(axes.tolist()))) == oracles.kdtree(
        points, list(range(len(points)))
    )


@given(CLOUDS, st.integers(0, 9))
def test_a_random_tree_follows_its_axes_whatever_the_order(path, points, seed):
    with path():
        order, axes = quick.build_kdtree(points, key=jax.random.key(seed))
        reversed_order, reversed_axes = quick.build_kdtree(points[::-1], key=jax.random.key(seed))
    assert (
        order.tolist() == oracles.kdtree(points, list(range(len(points))), given=axes.tolist())[0]
    )
    np.testing.assert_array_equal(
        points[::-1][np.asarray(reversed_order)], points[np.asarray(order)]
    )
    np.testing.assert_array_equal(reversed_axes, axes)


@pytest.mark.parametrize(("gamma", "expected"), [(10.0, [0.844, 0.114, 0.042]), (0.0, [1 / 3] * 3)])
def test_axes_are_drawn_by_the_softmax_of_relative_extents(path, gamma, expected):
    pair = np.array([[0, 0, 0], [5, 3, 2]])
    twins = np.tile(np.vstack([pair, pair * 7 + 100]), (40_000, 1, 1))
    with path():
        axes = np.asarray(ops.build_kdtree(twins, key=KEY, gamma=gamma)[1])
    joint = np.bincount(3 * axes[:, 1] + axes[:, 2], minlength=9).reshape(3, 3) / len(axes)
    np.testing.assert_allclose(joint, np.outer(expected, expected), atol=0.007)


@pytest.mark.parametrize("points", [on_x_axis(*[2] * 8), on_x_axis(0, 1, 0, 1, 0, 1, 0, 1)])
def test_coincident_points(path, points):
    with path(), jax.debug_nans():
        order, axes = ops.build_kdtree(points, key=KEY)
    assert sorted(order.tolist()) == list(range(8))
    assert set(axes.tolist()) <= {0, 1, 2}


def test_both_forms_draw_the_same_tree():
    points = random_clouds(48, 16, 3)
    with ops.pure():
        expected = ops.build_kdtree(points, key=KEY)
    chex.assert_trees_all_equal(ops.build_kdtree(points, key=KEY), expected)


def test_an_infinite_gamma_takes_the_widest_axis():
    points = random_clouds(32, 3)
    chex.assert_trees_all_equal(
        quick.build_kdtree(points, key=KEY, gamma=np.inf), quick.build_kdtree(points)
    )


def test_refuses_other_sizes():
    with pytest.raises(ValueError, match="power of two of points, got 5"):
        ops.build_kdtree(random_clouds(5, 3))
