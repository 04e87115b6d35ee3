import functools
import itertools

import chex
import jax
import numpy as np
import pytest

import pcnets
from pcnets.layers import Ball, ClassifierHead, GroupAll, Scale, SetAbstraction
from pcnets.models import Classifier, LevelEncoder
from pcnets.models.thinning import Thinning
from tests.helpers import assert_close, random_clouds
from tests.layers.modules import KEY, apply, assert_slope_matches, random_variables, variable_shapes
from tests.ops import quick

# With a bias before every batch norm, as the authors have it, and without.
PARAMETER_COUNTS = {
    "modelnet40_pointnet": (819_624, 817_512),
    "modelnet40_ssg": (1_475_688, 1_472_360),
    "modelnet40_msg": (1_747_368, 1_742_856),
    "modelnet40_msg_dilated": (1_747_368, 1_742_856),
    "modelnet40_mrg": (2_020_968, 2_016_232),
}
POINTS = random_clouds(2, 40, 3)
TINY = Classifier(
    LevelEncoder((SetAbstraction(8, (Scale(Ball(0.9, 6), (8,)),)), GroupAll((48,)))),
    ClassifierHead(5, widths=(8,)),
)


def count_parameters(model, *inputs, only=None):
    leaves = jax.tree.leaves_with_path(variable_shapes(model, *inputs)["params"])
    return sum(array.size for path, array in leaves if only in (None, path[-1].key))


@functools.cache
def tiny_variables():
    return random_variables(TINY, POINTS)


def tiny_logits(*inputs, **options):
    return np.asarray(apply(TINY, tiny_variables(), *inputs, **options))


@pytest.mark.parametrize("experiment", PARAMETER_COUNTS)
def test_parameter_counts_are_the_published_ones(experiment):
    model, points = pcnets.create_model(experiment), random_clouds(1, 16, 3)
    count, norms = count_parameters(model, points), count_parameters(model, points, only="scale")
    assert (count + norms, count) == PARAMETER_COUNTS[experiment]


@pytest.mark.parametrize(
    ("experiment", "added"), [("modelnet40_ssg", 192), ("modelnet40_msg", 480)]
)
def test_normals_add_the_published_number_of_parameters(experiment, added):
    points = random_clouds(1, 16, 3)
    count = count_parameters(pcnets.create_model(experiment), points, points)
    assert count == PARAMETER_COUNTS[experiment][1] + added


def test_the_number_of_classes_is_the_data_sets_unless_given():
    def classes(*arguments, **options):
        model = pcnets.create_model(*arguments, **options)
        return len(variable_shapes(model, POINTS)["params"]["head"]["logits"]["bias"])

    assert (
        classes("modelnet10_ssg"),
        classes("scanobjectnn_ssg"),
        classes("shapes", num_classes=3),
    ) == (10, 15, 3)


@pytest.mark.parametrize("experiment", PARAMETER_COUNTS)
def test_order_padding_and_batch_mates_do_not_matter(experiment):
    model = pcnets.create_model(experiment)
    drawn = random_clouds(600, 3) / 2
    grid = np.array(list(itertools.product(range(10), range(10), range(6))), np.float32) / 16
    clouds = [
        variant
        for cloud in (drawn, grid)
        for variant in (cloud, cloud[::-1], cloud[np.argsort(cloud[:, 0])])
    ]
    points = np.pad(clouds, [(0, 0), (0, 30), (0, 0)], constant_values=np.nan)
    points[1] = np.roll(np.nan_to_num(points[1], nan=7), 11, axis=0)
    variables = random_variables(model, random_clouds(1, 16, 3))
    logits = np.asarray(apply(model, variables, points, mask=np.abs(points[..., 0]) < 7))

    assert np.abs(logits[0] - logits[3]).max() > 1e-3
    assert_close(logits, np.repeat(logits[::3], 3, axis=0), 1e-5)


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("msg", [(128, 16), (128, 20), (128, 20), (32, 20), (32, 20), (32, 20)]),
        ("mrg", [(128, 20), (16, 20), (16, 20)]),
    ],
)
def test_a_thin_network_has_smaller_groups_and_the_full_ones_variables(name, groups):
    settings = {"model.center_share": 0.25, "model.max_neighbors": 20}
    thin = pcnets.create_model(f"modelnet40_{name}", settings=settings)
    full, points = pcnets.create_model(f"modelnet40_{name}"), random_clouds(1, 600, 3)
    with pcnets.ops.pure():
        arrays = jax.tree.leaves(jax.eval_shape(thin.geometry, points).parts.groups)
    assert [each.shape[1:] for each in arrays if each.dtype == bool] == groups
    chex.assert_trees_all_equal_shapes(
        *(variable_shapes(model, random_clouds(1, 16, 3)) for model in (thin, full))
    )


def test_five_points_give_the_same_logits_alone_and_padded():
    padded = tiny_logits(POINTS, mask=np.tile(np.arange(40) < 5, (2, 1)))
    assert_close(padded, tiny_logits(POINTS[:, :5]), 1e-5)


def test_padded_points_and_clouds_do_not_enter_training():
    def train(points, mask):
        rngs = {"dropout": KEY, "sampling": KEY}
        logits, statistics = apply(TINY, tiny_variables(), points, mask=mask, train=True, rngs=rngs)
        return np.asarray(logits)[:4], statistics

    points = random_clouds(4, 40, 3)
    padded = np.pad(points, [(0, 3), (0, 50), (0, 0)], constant_values=1e9)
    assert_close(train(padded, padded[..., 0] < 2), train(points, None), 1e-3)


def test_a_sampling_key_changes_the_geometry():
    votes = [tiny_logits(POINTS, rngs={"sampling": jax.random.key(seed)}) for seed in (1, 1, 2)]
    np.testing.assert_array_equal(votes[0], votes[1])
    assert np.abs(votes[0] - votes[2]).max() > 1e-4


def test_geometry_can_be_reused_and_keeps_its_mask():
    mask, geometry = POINTS[..., 0] > 0, quick.jit(TINY.geometry)
    reused = tiny_logits(POINTS, geometry=geometry(POINTS, mask=mask))
    assert_close(reused, tiny_logits(POINTS, mask=mask), 1e-6)
    with pytest.raises(ValueError, match="made without a mask"):
        tiny_logits(POINTS, mask=mask, geometry=geometry(POINTS))


def test_an_empty_batch():
    assert tiny_logits(np.zeros((0, 20, 3))).shape == (0, 5)


def test_inference_has_the_gradient_that_finite_differences_give():
    variables, geometry = tiny_variables(), quick.jit(TINY.geometry)(POINTS)
    assert_slope_matches(lambda x: TINY.apply(variables, x, geometry=geometry)[0, 0], POINTS)


def test_thinning_keeps_a_subclass_and_a_grouping_without_k():
    class Own(SetAbstraction):
        note: str = ""

    def grouping(points, centers, *, mask):
        return Ball(0.5, 8)(points, centers, mask=mask)

    thin = Thinning(0.5, 4)(Own(10, (Scale(grouping, (8,)), Scale(Ball(0.5, 8), (8,))), "kept"))
    assert (type(thin), thin.note, thin.num_centers) == (Own, "kept", 5)
    assert [scale.grouping for scale in thin.scales] == [grouping, Ball(0.5, 4)]


@pytest.mark.parametrize("shape", [(1, 3, 16), (16, 3)])
def test_a_wrong_layout_is_named(shape):
    with pytest.raises(ValueError, match=r"\(batch, points, 3\)") as raised:
        pcnets.create_model("modelnet40_ssg").init(KEY, np.zeros(shape))
    assert str(shape) in str(raised.value)
