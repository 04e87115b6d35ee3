import functools
import itertools

import chex
import jax
import numpy as np
import pytest

import pcnets
from tests.helpers import assert_close, random_clouds, shaken

# With a bias before every batch norm, as the authors have it, and without.
PARAMETER_COUNTS = {
    "modelnet40_pointnet": (819_624, 817_512),
    "modelnet40_ssg": (1_475_688, 1_472_360),
    "modelnet40_msg": (1_747_368, 1_742_856),
    "modelnet40_msg_dilated": (1_747_368, 1_742_856),
    "modelnet40_mrg": (2_020_968, 2_016_232),
}
KEY = jax.random.key(0)


def count_parameters(model, *inputs, only=None):
    params = jax.eval_shape(model.init, KEY, *inputs)["params"]
    leaves = jax.tree.leaves_with_path(params)
    return sum(array.size for path, array in leaves if only in (None, path[-1].key))


@functools.cache
def prepared(experiment):
    """A model, variables drawn in NumPy to spare a compilation, and its jitted `apply`."""
    model, rng = pcnets.create_model(experiment), np.random.default_rng(0)
    shapes = jax.eval_shape(model.init, KEY, random_clouds(1, 8, 3))

    def draw(array):
        inputs = array.shape[-2] if array.ndim > 1 else 1
        return rng.normal(0, inputs**-0.5, array.shape).astype(np.float32)

    return model, shaken(jax.tree.map(draw, shapes)), jax.jit(model.apply)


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
        return jax.eval_shape(model.init_with_output, KEY, random_clouds(1, 16, 3))[0].shape[-1]

    assert (
        classes("modelnet10_ssg"),
        classes("scanobjectnn_ssg"),
        classes("shapes", num_classes=3),
    ) == (10, 15, 3)


@pytest.mark.parametrize("experiment", PARAMETER_COUNTS)
def test_order_padding_and_batch_mates_do_not_matter(experiment):
    _, variables, apply = prepared(experiment)
    drawn = random_clouds(600, 3) / 2
    grid = np.array(list(itertools.product(range(10), range(10), range(6))), np.float32) / 16
    clouds = [
        variant
        for cloud in (drawn, grid)
        for variant in (cloud, cloud[::-1], cloud[np.argsort(cloud[:, 0])])
    ]
    points = np.pad(clouds, [(0, 0), (0, 30), (0, 0)], constant_values=np.nan)
    points[1] = np.roll(np.nan_to_num(points[1], nan=7), 11, axis=0)
    logits = apply(variables, points, mask=np.abs(points[..., 0]) < 7)

    assert np.abs(logits[0] - logits[3]).max() > 1e-3
    assert_close(logits, np.repeat(logits[::3], 3, axis=0), 1e-5)


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("msg", [(128, 16), (128, 20), (128, 20), (32, 20), (32, 20), (32, 20)]),
        ("mrg", [(128, 20), (16, 20), (16, 20)]),
    ],
)
def test_a_thin_network_has_smaller_groups_and_the_whole_ones_variables(name, groups):
    settings = {"model.center_share": 0.25, "model.max_neighbors": 20}
    thin = pcnets.create_model(f"modelnet40_{name}", settings=settings)
    points = random_clouds(1, 600, 3)
    arrays = jax.tree.leaves(jax.eval_shape(thin.geometry, points).parts.groups)
    assert [each.shape[1:] for each in arrays if each.dtype == bool] == groups
    chex.assert_trees_all_equal_shapes(
        jax.eval_shape(thin.init, KEY, points), prepared(f"modelnet40_{name}")[1]
    )


def test_five_points_give_the_same_logits_alone_and_padded():
    _, variables, apply = prepared("modelnet40_ssg")
    points = random_clouds(1, 600, 3) / 4
    padded = apply(variables, points, mask=np.arange(600)[None] < 5)
    assert_close(padded, apply(variables, points[:, :5]), 1e-5)


def test_padding_and_filler_do_not_enter_training():
    model, variables, _ = prepared("shapes")

    @jax.jit
    def train(points, mask):
        rngs = {"dropout": KEY, "sampling": KEY}
        logits, statistics = model.apply(
            variables, points, mask=mask, train=True, mutable="batch_stats", rngs=rngs
        )
        return logits[:4], statistics

    points = random_clouds(4, 40, 3)
    padded = np.pad(points, [(0, 3), (0, 50), (0, 0)], constant_values=1e9)
    assert_close(train(padded, padded[..., 0] < 2), train(points, None), 1e-3)


def test_geometry_can_be_reused_and_a_sampling_key_changes_it():
    (model, variables, apply), points = prepared("shapes"), random_clouds(2, 200, 3)
    logits = apply(variables, points)
    assert_close(apply(variables, points, geometry=model.geometry(points)), logits, 1e-6)
    votes = [
        apply(variables, points, rngs={"sampling": jax.random.key(seed)}) for seed in (1, 1, 2)
    ]
    np.testing.assert_array_equal(votes[0], votes[1])
    assert np.abs(votes[0] - votes[2]).max() > 1e-4


def test_geometry_keeps_its_mask():
    (model, variables, apply), points = prepared("shapes"), random_clouds(2, 200, 3)
    mask = points[..., 0] > 0
    reused = apply(variables, points, geometry=model.geometry(points, mask=mask))
    assert_close(reused, apply(variables, points, mask=mask), 1e-6)
    with pytest.raises(ValueError, match="made without a mask"):
        apply(variables, points, mask=mask, geometry=model.geometry(points))


def test_an_empty_batch():
    _, variables, apply = prepared("shapes")
    assert apply(variables, np.zeros((0, 20, 3))).shape == (0, 10)


def test_inference_has_the_gradient_that_finite_differences_give():
    (model, variables, _), points = prepared("shapes"), random_clouds(1, 100, 3)
    geometry = model.geometry(points)
    score = jax.jit(lambda points: model.apply(variables, points, geometry=geometry)[0, 0])
    gradient = jax.grad(score)(points)
    step = 1e-3 * gradient / np.linalg.norm(gradient)
    slope = (score(points + step) - score(points - step)) / 2e-3
    np.testing.assert_allclose(slope, np.linalg.norm(gradient), rtol=0.05)


@pytest.mark.parametrize("shape", [(1, 3, 16), (16, 3)])
def test_a_wrong_layout_is_named(shape):
    with pytest.raises(ValueError, match=r"\(batch, points, 3\)") as raised:
        pcnets.create_model("modelnet40_ssg").init(KEY, np.zeros(shape))
    assert str(shape) in str(raised.value)
