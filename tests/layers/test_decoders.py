"""Feature propagation and Kd-Net's decoder, against NumPy and against their plain forms."""

import functools

import jax
import numpy as np
import pytest

from pcnets import ops
from pcnets.layers import FeaturePropagation, KdSplit, PointHead
from tests.helpers import assert_close, random_clouds
from tests.layers.modules import KEY, apply, random_variables, variable_shapes
from tests.ops import quick

RNG = np.random.default_rng(0)
COARSE = random_clouds(3, 9, 3), random_clouds(3, 9, 20) + 3, RNG.random((3, 9)) < 0.8
FINE = random_clouds(3, 40, 3, seed=1), random_clouds(3, 40, 2), RNG.random((3, 40)) < 0.8
AXES, REAL = RNG.integers(0, 3, (3, 7)), np.array([True, True, False])
ROOT, SKIPS = random_clouds(3, 1, 10), [random_clouds(3, 1 << i, 12 + i) for i in range(4)]


def normed(x, variables, name):
    params, statistics = (variables[kind][name] for kind in ("params", "batch_stats"))
    standard = (x - statistics["mean"]) / np.sqrt(statistics["variance"] + 1e-5)
    return np.maximum(standard * params["scale"] + params["bias"], 0)


def test_propagation_is_an_mlp_on_interpolated_then_own_features(path):
    layer = FeaturePropagation((7, 33))
    variables = random_variables(layer, COARSE, FINE)
    x = np.concatenate([quick.interpolate(*COARSE[:2], FINE[0], mask=COARSE[2]), FINE[1]], axis=-1)
    for name in ("layer_0", "layer_1"):
        x = normed(x @ variables["params"][name]["kernel"], variables, name)
    with path():
        assert_close(apply(layer, variables, COARSE, FINE).features, x * FINE[2][..., None])


def test_propagation_ignores_the_order_of_equally_near_points():
    square = np.array([[[0.0, 0], [0, 2], [2, 0], [2, 2]]]), random_clouds(1, 4, 5)
    layer, middle = FeaturePropagation((6,)), np.ones((1, 1, 2))
    variables = random_variables(layer, square, middle)
    results = (
        apply(layer, variables, [each[:, ::way] for each in square], middle) for way in (1, -1)
    )
    np.testing.assert_array_equal(*(result.features for result in results))


def test_splitting_is_the_recursion_of_the_paper(path):
    layer = KdSplit((9, 33, 4))
    variables = random_variables(layer, ROOT, AXES, skips=SKIPS)
    params = variables["params"]

    def leaves(cloud, x, level=0, place=0):
        skip = SKIPS[level][cloud, place] @ params[f"skip_{level}"]["kernel"]
        x = np.concatenate([x, normed(skip, variables, f"skip_{level}")])
        if level == 3:
            return [x]
        axis = AXES[cloud, (1 << level) - 1 + place]
        both = x @ params[f"level_{level}"]["kernel"][axis] + params[f"biases_{level}"][axis]
        children = [normed(side, variables, f"level_{level}") for side in np.split(both, 2)]
        return [
            leaf for i in (0, 1) for leaf in leaves(cloud, children[i], level + 1, 2 * place + i)
        ]

    with path():
        result = apply(layer, variables, ROOT, AXES, skips=SKIPS)
    assert_close(result, np.array([leaves(cloud, ROOT[cloud, 0]) for cloud in range(3)]))


def test_both_sides_of_a_split_share_one_norm_over_the_real_clouds(path):
    layer = KdSplit((6,))
    variables = random_variables(layer, ROOT, AXES)
    variables["batch_stats"]["level_0"]["batches"] = np.float32(0)
    with path():
        _, updated = apply(layer, variables, ROOT, AXES, REAL, train=True)
    kernels, biases = variables["params"]["level_0"]["kernel"], variables["params"]["biases_0"]
    rows = np.reshape(
        [ROOT[i, 0] @ kernels[AXES[i, 0]] + biases[AXES[i, 0]] for i in (0, 1)], (4, 6)
    )
    found = updated["batch_stats"]["level_0"]
    assert_close([found["mean"], found["variance"]], [rows.mean(axis=0), rows.var(axis=0)])


@pytest.mark.parametrize(
    ("layer", "call"),
    [
        (FeaturePropagation((40, 8)), lambda f, x: f((COARSE[0], x, COARSE[2]), FINE)),
        (KdSplit((33,)), lambda f, x: f(x[:, :2], AXES, REAL, skips=SKIPS[1:3])),
    ],
    ids=["propagation", "kd_split"],
)
def test_the_fused_forms_agree_in_training(layer, call):
    variables = call(functools.partial(random_variables, layer), COARSE[1])

    def loss(params, x):
        def apply(*args, **options):
            given = {**variables, "params": params}
            return layer.apply(given, *args, **options, train=True, mutable="batch_stats")

        outputs, statistics = call(apply, x)
        outputs = getattr(outputs, "features", outputs)[:2]
        return (outputs * random_clouds(*outputs.shape)).sum(), (outputs, statistics)

    run = quick.jit(jax.grad(loss, (0, 1), has_aux=True))
    arguments = variables["params"], COARSE[1]
    assert "@pcnets_product_backward" in run.lower(*arguments).as_text()
    with ops.pure():
        expected = run(*arguments)
    assert_close(run(*arguments), expected, 2e-3)


def test_a_split_that_does_not_fit_its_tree_is_named():
    with pytest.raises(ValueError, match="cannot go down 4 levels"):
        variable_shapes(KdSplit((4,) * 4), ROOT, AXES)
    with pytest.raises(ValueError, match="take 2 skips"):
        variable_shapes(KdSplit((4,)), ROOT, AXES, skips=SKIPS)


def test_the_point_heads_dropout_keeps_its_share_and_the_mean():
    variables = {"params": {"logits": {"kernel": np.eye(64), "bias": np.zeros(64)}}}
    x, mask = np.ones((2, 500, 64), np.float32), np.ones((2, 500), bool)
    head = PointHead(64, (), 0.25)
    kept = np.asarray(apply(head, variables, x, mask, train=True, rngs={"dropout": KEY})[0])
    assert (np.mean(kept > 0), kept.mean()) == pytest.approx((0.75, 1), abs=0.01)
    assert np.abs(np.corrcoef(kept.reshape(-1, 64).T) - np.eye(64)).max() < 0.15
