"""The operators under JAX's transformations, and the bridge that makes that work."""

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


def test_batch_axes_and_vmap_equal_single_clouds(path):
    points, queries = random_clouds(2, 3, 40, 3), random_clouds(2, 3, 40, 3, seed=1)
    expected = one_by_one(points, queries)
    with path():
        for batched in (neighborhoods, jax.vmap(neighborhoods), jax.vmap(jax.vmap(neighborhoods))):
            chex.assert_trees_all_equal(
                jax.device_get(quick.jit(batched)(points, queries)), expected
            )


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


@pytest.mark.parametrize("dtype", [jnp.int32, jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64])
def test_any_dtype_in_64_bit_mode(dtype):
    points = np.random.default_rng(0).integers(-50, 50, (40, 3))
    expected = compiled(points.astype(np.float32), points.astype(np.float32))[1:]
    with jax.enable_x64():
        found = compiled(points.astype(dtype), points)[1:]
    chex.assert_trees_all_equal(found, expected)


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


def test_a_cache_that_cannot_be_used_is_named(tmp_path):
    code = """if True:
        import numpy, pcnets
        try:
            print(pcnets.ops.farthest_point_sample(numpy.eye(3), 2))
        except pcnets.UsageError as error:
            print(error)
    """
    assert run_python("-c", code, PCNETS_CACHE=str(tmp_path)) == "[0 1]\n"
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(b"")
    assert "kernels is damaged; delete it" in run_python("-c", code, PCNETS_CACHE=str(tmp_path))
    assert "set PCNETS_CACHE" in run_python("-c", code, PCNETS_CACHE=str(path))
