import functools

import jax
import numpy as np
import pytest
from hypothesis import given

from pcnets import ops
from tests.helpers import assert_close, on_x_axis, random_clouds
from tests.ops import oracles, quick

SOURCES, FEATURES = on_x_axis(-1, 1, 50), np.array([[2.0], [4], [0]], np.float32)


@quick.jit
@functools.partial(jax.value_and_grad, argnums=(0, 1, 2))
def value_and_gradients(points, features, queries):
    return ops.interpolate(points, features, queries, k=2)[0, 0]


def test_between_two_points(path):
    with path():
        result, (_, gradient, _) = value_and_gradients(SOURCES, FEATURES, on_x_axis(0))
    assert (result, gradient[:, 0].tolist()) == (3, [0.5, 0.5, 0])


@pytest.mark.parametrize("unit", [1e-4, 1, 1e12])
def test_on_top_of_a_source_in_any_unit(path, unit):
    arguments = SOURCES * np.float32(unit), FEATURES, on_x_axis(unit)
    with path():
        result, gradients = value_and_gradients(*arguments)
        between, _ = value_and_gradients(*arguments[:2], on_x_axis(unit / 2))
    assert between == pytest.approx((2 + 9 * 4) / 10)
    assert result == 4 and all(np.isfinite(each).all() for each in gradients)


def test_the_weights_have_the_gradient_of_their_formula(path):
    def formula(x):
        return (2 / (x + 1) ** 2 + 4 / (x - 1) ** 2) / (1 / (x + 1) ** 2 + 1 / (x - 1) ** 2)

    with path():
        _, (*_, gradient) = value_and_gradients(SOURCES, FEATURES, on_x_axis(0.3))
    assert float(gradient[0, 0]) == pytest.approx(
        (formula(0.3 + 1e-6) - formula(0.3)) / 1e-6, rel=1e-4
    )


@given(oracles.grid_clouds())
def test_against_brute_force(path, cloud):
    points, mask = cloud
    features = np.where(mask[:, None], random_clouds(len(points), 2), np.nan)
    queries = np.random.default_rng(0).integers(-3, 4, (5, points.shape[1])).astype(np.float32)
    with path():
        results = quick.interpolate(points, features, queries, mask=mask)
    for query, result in zip(queries, results, strict=True):
        near = oracles.by_distance(points, mask, query)[:3]
        weights = np.array([1 / (oracles.squared(points[i], query) or 1e-30) for i in near])
        np.testing.assert_allclose(
            result, weights @ features[near] / (weights.sum() or 1), atol=1e-5
        )


def test_batch_axes_vmap_and_integer_features():
    points, queries = random_clouds(2, 3, 20, 3), random_clouds(2, 3, 9, 3, seed=1)
    features = np.arange(2 * 3 * 20).reshape(2, 3, 20, 1)
    mapped = quick.jit(jax.vmap(ops.interpolate))(points, features.astype(np.float32), queries)
    assert_close(quick.interpolate(points, features, queries), mapped, 1e-6)
    with pytest.raises(ValueError, match=r"shape \(2, 3, 20, channels\)"):
        ops.interpolate(points, features[..., :5, :], queries)
