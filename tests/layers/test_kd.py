import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pcnets import ops
from pcnets.layers import KdMerge
from tests.helpers import assert_close, random_clouds
from tests.layers.modules import apply, random_variables, variable_shapes
from tests.ops import quick

LAYERS = {
    "leaves": KdMerge((33, 64), leaf_width=6),
    "one_level": KdMerge((40,)),
    "shared_weights": KdMerge((16,), num_axes=1, leaf_width=16),
}


@pytest.fixture(autouse=True)
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def inputs(count=8192):
    """Three clouds, with more rows than the kernels' blocks have, and one of padding."""
    nodes, axes = (
        random_clouds(4, count, 5),
        np.random.default_rng(0).integers(0, 3, (4, count - 1)),
    )
    nodes[3] = np.nan
    return nodes, axes, np.arange(4) < 3


@functools.cache
def variables_for(layer):
    return random_variables(layer, *inputs(16))


@functools.partial(quick.jit, static_argnums=(0, 1))
def outputs_statistics_gradients(layer, train, variables, nodes, axes, mask):
    def objective(params, nodes):
        own = {**variables, "params": params}
        merged, statistics = layer.apply(own, nodes, axes, mask, train=train, mutable="batch_stats")
        merged *= mask[:, None, None]
        return jnp.sum(merged**2 * random_clouds(*merged.shape[1:], seed=2)), (merged, statistics)

    gradients, results = jax.grad(objective, (0, 1), has_aux=True)(variables["params"], nodes)
    if layer.num_axes == 1:  # The norm cancels a shared bias, which leaves only rounding.
        gradients = {k: v for k, v in gradients[0].items() if "biases" not in k}, gradients[1]
    return results, gradients


@pytest.mark.parametrize(
    ("name", "count"), [("leaves", 64), ("one_level", 8192), ("shared_weights", 4)]
)
def test_the_fused_form_agrees_in_training(name, count):
    arguments = LAYERS[name], True, variables_for(LAYERS[name]), *inputs(count)
    assert "@pcnets_product_backward" in outputs_statistics_gradients.lower(*arguments).as_text()
    fused = outputs_statistics_gradients(*arguments)
    with ops.pure():
        assert_close(fused, outputs_statistics_gradients(*arguments), 3e-4)


def test_the_fused_form_agrees_on_features_far_from_zero():
    layer, (nodes, axes, mask) = LAYERS["one_level"], inputs()
    arguments = layer, True, variables_for(layer), nodes + 1000, 0 * axes, mask
    fused = outputs_statistics_gradients(*arguments)[0]
    with ops.pure():
        assert_close(fused, outputs_statistics_gradients(*arguments)[0], 2e-3)


def test_inference_matches_recursion_with_gathered_weights(path):
    layer, (nodes, axes, mask) = KdMerge((20, 33, 64, 8), leaf_width=6), inputs(16)
    variables = variables_for(layer)

    def activate(name, x):
        params, running = variables["params"][name], variables["batch_stats"][name]
        normed = (x - running["mean"]) / np.sqrt(running["variance"] + 1e-5)
        return np.maximum(normed * params["scale"] + params["bias"], 0)

    def features(cloud, node, height):
        params = variables["params"]
        if height == 0:
            return activate("leaf", nodes[cloud, node - 15] @ params["leaf"]["kernel"])
        children = np.concatenate([features(cloud, 2 * node + side, height - 1) for side in (1, 2)])
        level, axis = height - 1, axes[cloud, node]
        product = children @ params[f"level_{level}"]["kernel"][axis]
        return activate(f"level_{level}", product + params[f"biases_{level}"][axis])

    with path():
        roots = apply(layer, variables, nodes, axes, mask)
    assert_close(roots[:3, 0], np.array([features(cloud, 0, 4) for cloud in range(3)]), 1e-5)


def test_padding_does_not_enter_training(path):
    layer, (nodes, axes, mask) = LAYERS["leaves"], inputs(64)
    variables = variables_for(layer)
    _, alone = apply(layer, variables, nodes[:3], axes[:3], train=True)
    with path():
        (_, padded), _ = outputs_statistics_gradients(layer, True, variables, nodes, axes, mask)
    assert_close(padded, alone)


def test_refuses_more_levels_than_there_are():
    with pytest.raises(ValueError, match="4 levels from 8 nodes"):
        variable_shapes(KdMerge((4,) * 4), *inputs(8))
