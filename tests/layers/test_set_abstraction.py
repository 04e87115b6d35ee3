import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pcnets import ops
from pcnets.layers import (
    Ball,
    GroupAll,
    MultiResolution,
    Nearest,
    PointSet,
    Scale,
    SetAbstraction,
    dilated,
)
from tests.helpers import assert_close, on_x_axis, random_clouds
from tests.layers.modules import KEY, apply, random_variables, variable_shapes
from tests.ops import quick

POINTS = random_clouds(2, 30, 3)
NEAREST = SetAbstraction(9, (Scale(Nearest(4), (8, 8)),))


def run(layer, *inputs):
    return jax.device_get(apply(layer, random_variables(layer, *inputs), *inputs))


@quick.jit
def group_at_zero(points, radius):
    """The points that a layer gives the center at 0, seen through a grouping of our own."""
    seen = []

    def spy(points, centers, *, mask):
        indices, valid = ops.ball_query(points, centers, radius=radius, k=6, mask=mask)
        seen.append(points[0, indices[0, jnp.abs(centers[0, :, 0]).argmin()], 0])
        return indices, valid

    SetAbstraction(8, (Scale(spy, (4,)),)).init(KEY, points[None])
    return seen[0]


def test_a_full_ball_is_even_whatever_the_order():
    line = on_x_axis(*np.linspace(-1, 1, 101))
    group, of_reversed, narrow, wide = (
        sorted(group_at_zero(points, radius).tolist())
        for points, radius in [(line, 1.1), (line[::-1], 1.1), (line, 0.5), (line, 1.0)]
    )
    assert min(group) < -0.4 and max(group) > 0.4
    assert of_reversed == group
    assert narrow != wide


def test_dilated_shells_tile_the_largest_ball():
    shells = dilated([Ball(0.2, 8), Ball(0.4, 8), Ball(0.8, 8)])
    assert [(shell.min_radius, shell.radius) for shell in shells] == [
        (0, 0.2),
        (0.2, 0.4),
        (0.4, 0.8),
    ]
    line = on_x_axis(0, 0.1, 0.2, 0.3, 0.4, 0.7, 0.8)
    found = jax.device_get([shell(line, line[:1], mask=None) for shell in shells])
    assert [indices[valid].tolist() for indices, valid in found] == [[0, 1], [0, 2, 3], [0, 4, 5]]


def test_scales_share_centers_and_join_their_features():
    points, features = random_clouds(2, 60, 2), random_clouds(2, 60, 7)
    layer = SetAbstraction(10, [Scale(Ball(0.3, 4), [8]), Scale(Nearest(100), [8, 5])])
    cloud = quick.jit(layer.apply)(random_variables(layer, points, features), points, features)
    assert cloud.features.shape == (2, 10, 13)
    np.testing.assert_array_equal(
        cloud.points, ops.gather(points, quick.farthest_point_sample(points, 10))
    )


def test_features_do_not_depend_on_position(path):
    points = np.round(POINTS * 64) / 64  # So that moving them is exact.
    with path():
        assert_close(run(NEAREST, points + 65536).features, run(NEAREST, points).features, 1e-5)


def test_a_users_grouping_may_leave_gaps_rubbish_and_empty_groups(path):
    def every_other(points, centers, *, mask):
        indices, valid = ops.nearest_neighbors(points, centers, k=4, mask=mask)
        indices = jnp.repeat(indices, 2, -1).at[..., ::2].set(-(10**6))
        return indices, jnp.repeat(valid, 2, -1).at[..., ::2].set(False).at[:, 0].set(False)

    with path():
        gaps = run(SetAbstraction(9, (Scale(every_other, (8, 8)),)), POINTS).features
        plain = run(NEAREST, POINTS).features
    assert not gaps[:, 0].any()
    assert_close(gaps[:, 1:], plain[:, 1:])


def test_a_ball_without_points_gives_finite_output(path):
    def at_0_and_5(points, _, *, mask):
        return ops.ball_query(points, on_x_axis(0, 5)[None], radius=0.5, k=4, mask=mask)

    with path():
        layer = SetAbstraction(2, (Scale(at_0_and_5, (8, 8)),))
        features = run(layer, on_x_axis(0, 0.1, 9)[None]).features
    assert features[0, 0].any() and np.isfinite(features).all() and not features[0, 1].any()


def test_a_batch_of_padding_leaves_the_running_statistics_alone(path):
    layer, points = SetAbstraction(4, (Scale(Ball(0.5, 4), (8, 8)),)), random_clouds(2, 9, 3)
    variables = random_variables(layer, points)
    with path():
        cloud, after = apply(layer, variables, points, mask=np.zeros((2, 9), bool), train=True)
    assert not cloud.features.any()
    assert_close(after["batch_stats"], variables["batch_stats"], 0)


def test_running_statistics_owe_nothing_to_their_initial_values():
    layer, points = GroupAll((4,)), random_clouds(2, 50, 3) / 100
    variables = quick.jit(layer.init)(KEY, points)
    trained, after = apply(layer, variables, points, train=True)
    assert_close(apply(layer, variables | after, points).features, trained.features)


def test_multi_resolution_joins_its_two_branches():
    first, second, direct = (
        SetAbstraction(count, (Scale(Ball(radius, 8), (width,)),))
        for count, radius, width in [(20, 0.4, 6), (5, 0.8, 7), (5, 0.8, 9)]
    )
    layer, points = MultiResolution((first, second), direct), random_clouds(2, 60, 3)
    variables = random_variables(layer, points)

    def abstract(level, name, cloud):
        own = {kind: tree[name] for kind, tree in variables.items()}
        return level.apply(own, cloud, level.group(cloud)[1], train=False, method="abstract")

    @quick.jit
    def together_and_apart(points):
        ordered = PointSet.of(ops.gather(points, ops.canonical_order(points, 20)))
        stacked = abstract(second, "levels_1", abstract(first, "levels_0", ordered))
        branches = [stacked.features, abstract(direct, "direct", ordered).features]
        return layer.apply(variables, points).features, branches

    joined, branches = jax.device_get(together_and_apart(points))
    assert joined.shape == (2, 5, 16)
    assert_close(np.split(joined, [7], axis=-1), branches)
    with pytest.raises(ValueError, match="20 centers, but direct at 5"):
        variable_shapes(MultiResolution((first,), direct), points)
