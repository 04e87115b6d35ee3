"""The fused CPU form against the plain one, and the plain one against Flax's own layers."""

import concurrent.futures
import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pcnets import ops
from pcnets.layers import Ball, GroupAll, Nearest, PointSet, Scale, SetAbstraction
from tests.helpers import assert_close, random_clouds, run_python
from tests.layers.modules import random_variables
from tests.ops import quick

LAYERS = {
    "one_layer": SetAbstraction(20, (Scale(Ball(0.6, 8), (10,)),)),
    "two_layers": SetAbstraction(37, (Scale(Nearest(7), (33, 20)),)),
    "three_layers": SetAbstraction(50, (Scale(Ball(0.7, 16), (32, 64, 70)),)),
    "five_layers": GroupAll((8, 40, 16, 24, 100)),
    "groups_longer_than_a_block": SetAbstraction(3, (Scale(Ball(9.0, 230, 0.3), (16, 8, 16)),)),
}


@pytest.fixture(autouse=True)
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def inputs(batch=4):
    """A full cloud, a thinned one, one of two points, and one of padding."""
    points, features = random_clouds(batch, 220, 3), random_clouds(batch, 220, 5, seed=1)
    mask = np.ones((batch, 220), bool)
    mask[1, ::3], mask[2, 2:], mask[-1] = False, False, False
    points[~mask], features[~mask] = np.nan, np.nan
    return points, features, mask


@functools.partial(quick.jit, static_argnums=(0, 1))
def outputs_statistics_gradients(layer, train, variables, points, features, mask):
    """Runs a whole layer, geometry included, for the tests on several devices."""

    def objective(params, points, features):
        cloud, statistics = layer.apply(
            {**variables, "params": params},
            points,
            features,
            mask,
            train=train,
            mutable="batch_stats",
        )
        direction = random_clouds(*cloud.features.shape, seed=2)
        return jnp.sum(cloud.features * direction), (cloud.features, statistics)

    gradients, results = jax.grad(objective, (0, 1, 2), has_aux=True)(
        variables["params"], points, features
    )
    return results, gradients


@functools.cache
def variables_for(layer):
    return random_variables(layer, *inputs())


@functools.cache
def in_canonical_order():
    """The inputs, which still have NaN in their padding."""
    points, features, mask = inputs()
    rows = np.arange(4)[:, None], np.asarray(quick.canonical_order(points, 50, mask=mask))
    return PointSet(points[rows], features[rows], mask[rows])


@functools.cache
def grouped(layer):
    """The inputs in canonical order and their groups, so that no other program holds geometry."""
    return in_canonical_order(), quick.jit(layer.group)(in_canonical_order())[1]


def abstract(layer, params, cloud, groups, **options):
    variables = {**variables_for(layer), "params": params}
    return layer.apply(variables, PointSet.of(*cloud), groups, method="abstract", **options)


@functools.partial(quick.jit, static_argnums=0)
def training_and_inference(layer, params, cloud, groups):
    def objective(params, points, features):
        own = PointSet(points, features, cloud.mask)
        pooled, statistics = abstract(layer, params, own, groups, train=True, mutable="batch_stats")
        direction = random_clouds(*pooled.features.shape, seed=2)
        return jnp.sum(pooled.features * direction), (pooled.features, statistics)

    gradients, training = jax.grad(objective, (0, 1, 2), has_aux=True)(params, *cloud[:2])
    inference = abstract(layer, params, cloud, groups, train=False).features
    return {"training": training, "gradients": gradients, "inference": inference}


def in_both_forms(name, feature_offset=0):
    layer, (cloud, groups) = LAYERS[name], grouped(LAYERS[name])
    cloud = cloud._replace(features=cloud.features + feature_offset)
    arguments = layer, variables_for(layer)["params"], cloud, groups
    fused = training_and_inference(*arguments)
    with ops.pure():
        return fused, training_and_inference(*arguments)


@pytest.mark.parametrize("name", LAYERS)
def test_training_and_inference_agree(name):
    fused, plain = in_both_forms(name)
    assert_close(fused, plain, 3e-4)
    assert_close(fused["inference"], plain["inference"], 1e-5)


@pytest.mark.parametrize("name", LAYERS)
def test_the_kernels_are_used(name):
    layer = LAYERS[name]
    arguments = variables_for(layer)["params"], *grouped(layer)
    assert "@pcnets_sweep_backward" in training_and_inference.lower(layer, *arguments).as_text()
    inference = jax.jit(functools.partial(abstract, layer, train=False))
    assert "@pcnets_sweep" in inference.lower(*arguments).as_text()


@pytest.mark.parametrize("name", ["three_layers", "five_layers"])
def test_training_agrees_on_features_far_from_zero(name):
    fused, plain = in_both_forms(name, feature_offset=1000)
    assert_close(fused["training"], plain["training"], 2e-3)


def test_inference_is_differentiable_in_both_modes():
    layer = LAYERS["two_layers"]
    cloud, groups = grouped(layer)
    arguments = variables_for(layer)["params"], cloud.points, cloud.features

    def pool(params, points, features):
        own = PointSet(points, features, cloud.mask)
        return abstract(layer, params, own, groups, train=False).features

    @quick.jit
    def derivatives(*arguments):
        direction = jax.tree.map(lambda array: random_clouds(*array.shape, seed=3), arguments)
        pooled, forward = jax.jvp(pool, arguments, direction)
        return forward, jax.vjp(pool, *arguments)[1](random_clouds(*pooled.shape, seed=2))

    fused = derivatives(*arguments)
    assert np.abs(fused[0]).max() > 0.1
    with ops.pure():
        assert_close(fused, derivatives(*arguments))


def test_threads_at_once_get_the_very_same_bits():
    layer = LAYERS["three_layers"]
    params, (cloud, groups) = variables_for(layer)["params"], grouped(layer)

    def work(shift):
        with jax.default_device(jax.devices("cpu")[0]):
            scaled = cloud._replace(points=cloud.points * (1 + shift))
            return jax.device_get(training_and_inference(layer, params, scaled, groups))

    alone = [work(shift) for shift in (0, 1)]
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        chex.assert_trees_all_equal(list(threads.map(work, [0, 1] * 25)), alone * 25)


def test_a_nan_feature_shows_in_its_own_cloud_alone(path):
    layer = LAYERS["five_layers"]
    cloud, groups = grouped(layer)
    cloud = cloud._replace(features=cloud.features.copy())
    cloud.features[0, 100, 2] = np.nan
    with path():
        results = training_and_inference(layer, variables_for(layer)["params"], cloud, groups)
    pooled = np.asarray(results["inference"])
    assert np.isnan(pooled[0]).all()
    assert np.isfinite(pooled[1:]).all()


@quick.jit
def three_layers_in_flax(variables, points, features, mask):
    """The paper's formulation: gather each group, apply Dense, BatchNorm and ReLU, and pool."""
    order = ops.canonical_order(points, 50, mask=mask)
    points, features = (jnp.nan_to_num(ops.gather(array, order)) for array in (points, features))
    mask = jnp.take_along_axis(mask, order, axis=1)
    indices, _ = ops.ball_query(points, points[:, :50], radius=0.7, k=16, mask=mask)
    offsets = ops.gather(points, indices) - points[:, :50, None]
    x = jnp.concatenate([offsets, ops.gather(features, indices)], axis=-1)

    real, statistics = mask[:, :50, None, None], {}
    for name, params in variables["params"]["scale_0"].items():
        before = variables["batch_stats"]["scale_0"][name]
        running = {"mean": before["mean"], "var": before["variance"]}
        x, updated = nn.BatchNorm(False, momentum=0.9).apply(
            {"params": params, "batch_stats": running},
            x @ params["kernel"],
            mask=real,
            mutable="batch_stats",
        )
        x, after = nn.relu(x), updated["batch_stats"]
        statistics[name] = {"mean": after["mean"], "variance": after["var"], "batches": 101}
    return jnp.where(real, x, 0).max(axis=2), {"batch_stats": {"scale_0": statistics}}


def test_both_forms_agree_with_the_papers_formulation_in_flax():
    expected = three_layers_in_flax(variables_for(LAYERS["three_layers"]), *inputs())
    for results in in_both_forms("three_layers"):
        assert_close(results["training"], expected)


@pytest.mark.slow
def test_the_kernels_with_narrow_vectors():
    """Processors without AVX-512 get other code, and this compiles it on any machine."""
    tests = (
        f"{__file__}::test_training_and_inference_agree[three_layers]",
        "tests/ops/test_sampling.py::test_matches_brute_force[kernel]",
    )
    assert "2 passed" in run_python("-m", "pytest", *tests, NUMBA_CPU_NAME="generic")
