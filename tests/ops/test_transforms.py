"""The operators under JAX's transformations, and the bridge that makes that work."""

import contextlib

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pcnets import ops
from tests.helpers import random_clouds, run_python
from tests.ops import quick


def neighborhoods(points, queries):
    centers = ops.gather(points, ops.farthest_point_sample(points, 6))
    ball, nearest = (
        ops.ball_query(points, centers, radius=0.7, k=5),
        ops.nearest_neighbors(points, queries, k=3),
    )
    return (
        centers,
        ball,
        nearest,
        ops.canonical_order(points, 4),
        ops.build_kdtree(points[..., :8, :]),
    )


compiled = quick.jit(neighborhoods)


def one_by_one(points, queries):
    results = [
        [compiled(p, q) for p, q in zip(ps, qs, strict=True)]
        for ps, qs in zip(points, queries, strict=True)
    ]
    rows = [jax.tree.map(lambda *each: np.stack(each), *row) for row in results]
    return jax.tree.map(lambda *each: np.stack(each), *rows)


@pytest.mark.parametrize(
    ("form", "batched"),
    [
        (contextlib.nullcontext, neighborhoods),
        (contextlib.nullcontext, jax.vmap(neighborhoods)),
        (contextlib.nullcontext, jax.vmap(jax.vmap(neighborhoods))),
        (ops.pure, jax.vmap(neighborhoods)),
    ],
    ids=["two_batch_axes", "vmap_and_a_batch_axis", "two_vmaps", "pure"],
)
def test_batch_axes_and_vmap_equal_single_clouds(form, batched):
    points, queries = random_clouds(2, 3, 40, 3), random_clouds(2, 3, 40, 3, seed=1)
    with form():
        found = jax.device_get(quick.jit(batched)(points, queries))
    chex.assert_trees_all_equal(found, one_by_one(points, queries))


def test_vmap_broadcasts_what_it_does_not_map():
    points, queries = random_clouds(2, 40, 3), random_clouds(3, 40, 3, seed=1)
    every_pair = quick.jit(jax.vmap(jax.vmap(neighborhoods, (None, 0)), (0, None)))
    expected = one_by_one(np.stack([points] * 3, axis=1), np.stack([queries] * 2))
    chex.assert_trees_all_equal(jax.device_get(every_pair(points, queries)), expected)


def test_an_empty_batch():
    centers, (indices, _), _, order, _ = compiled(np.zeros((0, 40, 3)), np.zeros((0, 35, 3)))
    assert (centers.shape, indices.shape, order.shape) == ((0, 6, 3), (0, 6, 5), (0, 40))


def test_gradients_reach_the_gathered_points(path):
    points = random_clouds(40, 3)
    with path():
        gradient = quick.jit(jax.grad(lambda points: neighborhoods(points, points)[0].sum()))(
            points
        )
    picked = np.isin(np.arange(40), quick.farthest_point_sample(points, 6))
    np.testing.assert_array_equal(gradient, np.tile(picked[:, None], 3))


def test_pure_retraces_a_jitted_function_and_lets_it_be_exported():
    jitted, points = jax.jit(neighborhoods), random_clouds(40, 3)

    def program(platform):
        return jitted.trace(points, points).lower(lowering_platforms=(platform,)).as_text()

    assert "@pcnets_" in program("cpu")
    assert "@pcnets_" not in program("cuda")
    with ops.pure():
        assert "@pcnets_" not in program("cpu")
        exported = jax.export.export(jitted)(points, points)
    chex.assert_trees_all_equal(quick.jit(exported.call)(points, points), compiled(points, points))


@pytest.mark.parametrize("dtype", [jnp.int32, jnp.float16, jnp.bfloat16])
def test_narrow_types_are_widened_before_any_arithmetic(dtype):
    points = np.random.default_rng(0).integers(-250, 250, (33, 5))  # Squares overflow a float16.
    expected = quick.farthest_point_sample(points.astype(np.float32), 33)
    np.testing.assert_array_equal(quick.farthest_point_sample(points.astype(dtype), 33), expected)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float64])
def test_both_forms_in_64_bit_mode(dtype):
    """Types up to float32 go to the kernels, and float64 to plain JAX."""
    points = np.random.default_rng(0).integers(-50, 50, (40, 3)).astype(np.float32)
    with jax.enable_x64():
        found = compiled(points.astype(dtype), points.astype(np.int64))[1:]
    chex.assert_trees_all_equal(found, compiled(points, points)[1:])


def test_float64_keeps_its_precision():
    points = np.array([[5400000.0], [5400000.1], [5400000.3]])
    with jax.enable_x64():
        assert quick.nearest_neighbors(points, points[2:], k=3)[0].tolist() == [[2, 1, 0]]
        assert quick.canonical_order(points[::-1], 3).tolist() == [2, 0, 1]


def test_importing_the_operators_loads_nothing_heavy():
    code = "import sys, pcnets.ops; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(run_python("-c", code).split())
    assert "numba" in loaded
    assert not loaded & {"flax", "optax", "orbax", "h5py", "pooch", "safetensors", "pydantic"}
