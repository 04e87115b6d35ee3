import jax
import numpy as np
import pytest

from pcnets import layers, ops
from pcnets.ops.fused.maxima import neighbor_maximum
from tests.helpers import assert_close, random_clouds, shaken

BLOCK = layers.ResidualBlock(layers.Ball(0.8, k=6), unit=0.8)
POINTS, FEATURES = random_clouds(2, 24, 3), random_clouds(2, 24, 5, seed=1)
MASK = np.arange(24) < np.array([[24], [15]])


@pytest.fixture(scope="module")
def variables():
    return shaken(jax.jit(BLOCK.init)(jax.random.key(0), POINTS, FEATURES))


def test_the_maximum_over_neighbors_and_its_gradient(path):
    rng = np.random.default_rng(0)
    values, indices = random_clouds(2, 9, 37), rng.integers(0, 9, (2, 5, 4))
    valid = rng.random(indices.shape) < 0.7
    valid[0, 0] = False
    slots = np.where(valid[..., None], values[np.arange(2)[:, None, None], indices], -np.inf)
    expected = np.where(valid.any(axis=2)[..., None], slots.max(axis=2), 0)
    wins = (values[:, :, None] == expected[:, None]).sum(axis=2)

    with path():
        found, pull = jax.vjp(lambda x: neighbor_maximum(x, indices, valid, train=True), values)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(pull(np.ones_like(expected))[0], wins)
        values[1, indices[1][valid[1]][0], 3] = np.nan
        assert np.isnan(neighbor_maximum(values, indices, valid, train=True)[1, :, 3]).any()


def test_the_block_is_its_definition(path, variables):
    with path():
        points, features, mask = jax.jit(BLOCK.apply)(variables, POINTS, FEATURES, MASK)
    params, statistics = variables["params"], variables["batch_stats"]

    def normed(x, name):
        own, running = params[name], statistics[name]
        deviations = np.sqrt(running["variance"] + 1e-5)
        return (x @ own["kernel"] - running["mean"]) / deviations * own["scale"] + own["bias"]

    for cloud in range(2):
        own = np.asarray(points[cloud][mask[cloud]])
        given = FEATURES[cloud][(own[:, None] == POINTS[cloud]).all(axis=2).argmax(axis=1)]
        pooled = []
        for point in own:
            near = np.flatnonzero(np.linalg.norm(own - point, axis=1) < 0.8)[:6]
            offsets = (own[near] - point) / 0.8
            terms = given[near] @ params["kernel"] + offsets @ params["offset_kernel"]
            pooled.append(terms.max(axis=0))
        added = normed(np.maximum(normed(np.array(pooled), "expand"), 0), "project")
        assert len(own) == MASK[cloud].sum()
        assert_close(features[cloud][mask[cloud]], np.maximum(given + added, 0))
    assert not features[~mask].any()


def test_training_depends_on_neither_the_form_nor_order_nor_padding(variables):
    def gradients(points, features, mask):
        def loss(params):
            given = variables | {"params": params}
            out = BLOCK.apply(given, points, features, mask, train=True, mutable=["batch_stats"])
            return (out[0].features ** 2).sum()

        return jax.grad(loss)(variables["params"])

    expected = jax.jit(gradients)(POINTS, FEATURES, MASK)
    spoilt = (np.where(MASK[..., None], each, np.nan)[:, ::-1] for each in (POINTS, FEATURES))
    with ops.pure():
        assert_close(jax.jit(gradients)(*spoilt, MASK[:, ::-1]), expected, 1e-3)


def test_the_block_needs_features():
    with pytest.raises(ValueError, match="needs features"):
        jax.eval_shape(BLOCK.init, jax.random.key(0), POINTS)
