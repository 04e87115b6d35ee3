"""The CPU kernels in bfloat16, against rounding done in NumPy and against float32."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pcnets import ops
from pcnets.ops.cpu.mlp import dense, operands
from pcnets.ops.cpu.mlp.sweep import Groups, Sums, sweep
from pcnets.ops.cpu.runtime import pairs
from pcnets.ops.fused.mlp import identity_affine
from tests.helpers import assert_close, random_clouds
from tests.layers import test_fused_form as layers
from tests.layers.test_fused_form import on_cpu  # noqa: F401
from tests.ops import quick

needs_instructions = pytest.mark.skipif(not pairs.HAS_INSTRUCTIONS, reason="needs AVX-512 BF16")

# Rows, the widths of the two inputs, and the output's. Odd sizes leave half a pair over.
SHAPES = [(1, 16, 0, 1), (37, 3, 32, 33), (802, 40, 30, 70)]


def rounded(array):
    return np.asarray(array).astype(jnp.bfloat16).astype(np.float64)


def dense_inputs(rows, first, second, width):
    left, right = random_clouds(1, rows, first), random_clouds(1, rows, second, seed=1)
    kernels = random_clouds(3, first + second, width, seed=2)
    axes = np.random.default_rng(0).integers(0, 3, (1, rows), np.int32)
    return left, right, kernels, random_clouds(3, width, seed=3), axes


@quick.jit
def product(left, right, kernels, biases, axes):
    affine = identity_affine(kernels.shape[1], jnp.float32)
    return dense.product(left, right, affine, kernels, biases, axes, jnp.ones(axes.shape))[0]


@needs_instructions
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_product_rounds_its_operands_and_nothing_else(shape):
    left, right, kernels, biases, axes = given = dense_inputs(*shape)
    with ops.bfloat16():
        actual = product(*given)
    x = rounded(np.concatenate([left, right], axis=-1))
    expected = np.einsum("bnc,bncw->bnw", x, rounded(kernels)[axes]) + biases[axes]
    assert_close(actual, expected, 2e-6)


@needs_instructions
def test_a_nan_shows_in_its_own_row_alone():
    left, *rest = dense_inputs(*SHAPES[1])
    left[0, 5, 2] = np.nan
    with ops.bfloat16():
        is_nan = np.isnan(product(left, *rest))[0]
    assert is_nan[5].all() and not np.delete(is_nan, 5, axis=0).any()


def test_coordinates_are_not_rounded():
    left, right, kernels, *_ = dense_inputs(*SHAPES[1])
    narrow = dense_inputs(37, 3, 0, 16)

    def results():
        return quick.jit(dense.linear)(left, right, kernels[0]), product(*narrow)

    exact = results()
    with ops.bfloat16():
        chex.assert_trees_all_equal(results(), exact)


def test_without_the_instructions_it_runs_in_float32_and_says_so_once(monkeypatch):
    warnings = []
    monkeypatch.setattr(pairs, "HAS_INSTRUCTIONS", False)
    monkeypatch.setattr(operands.log, "warning", warnings.append)
    monkeypatch.setattr(operands, "_warn_once", functools.cache(operands._warn_once.__wrapped__))
    given = [dense_inputs(rows, 20, 0, 8) for rows in (6, 10)]  # Shapes that no other test traces.
    exact = [product(*each) for each in given]
    assert not warnings
    with ops.bfloat16():
        chex.assert_trees_all_equal([product(*each) for each in given], exact)
    assert len(warnings) == 1 and "float32" in warnings[0]


@pytest.mark.slow
@needs_instructions
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_gradient_of_a_product_rounds_likewise_even_outside_the_context(shape):
    left, right, kernels, biases, axes = dense_inputs(*shape)
    with ops.bfloat16():
        result, backward = jax.vjp(lambda *x: product(*x, axes), left, right, kernels, biases)
    direction = random_clouds(*result.shape, seed=4)

    x, chosen = rounded(np.concatenate([left, right], axis=-1)), np.eye(3)[axes]
    d_x = np.einsum("bnw,bncw->bnc", rounded(direction), rounded(kernels)[axes])
    d_kernels = np.einsum("bna,bnc,bnw->acw", chosen, x, rounded(direction))
    d_biases = np.einsum("bna,bnw->aw", chosen, direction)
    d_left, d_right, *d_weights = backward(direction)
    actual = np.concatenate([d_left, d_right], axis=-1), *d_weights
    assert_close(actual, (d_x, d_kernels, d_biases), 1e-5)


@pytest.mark.slow
@needs_instructions
def test_a_sweep_and_its_gradient_are_exact_on_small_integers():
    """bfloat16 holds these without rounding, so any difference is a value out of place."""
    rng = np.random.default_rng(0)

    def sparse(*shape):
        return rng.choice(np.float32([-1, 0, 1]), shape, p=[0.04, 0.92, 0.04])

    weights = rng.integers(0, 3, (2, 1, 41, 9)).astype(np.float32)
    groups = Groups(rng.integers(0, 50, weights.shape, np.int32), weights)
    hidden = [(sparse(32, 96), sparse(96)), (sparse(96, 64), sparse(64))]
    given = (
        sparse(2, 1, 50, 32),
        sparse(2, 1, 41, 32),
        np.ones((2, 32), "f"),
        hidden,
        sparse(64, 32),
    )
    directions = Sums(sparse(64), np.diag(sparse(64))[::-1]), sparse(2, 1, 41, 32)

    @functools.partial(quick.jit, static_argnums=0)
    def results(bfloat16):
        outputs, backward = jax.vjp(lambda *x: sweep(*x, groups, True, bfloat16), *given)
        return outputs, backward(directions)

    exact = results(False)
    assert all(np.any(leaf) for leaf in jax.tree.leaves(exact))
    chex.assert_trees_all_equal(results(True), exact)


@pytest.mark.slow
@needs_instructions
@pytest.mark.parametrize("name", ["three_layers", "five_layers"])
def test_a_layer_stays_close_to_float32(name):
    layer = layers.LAYERS[name]
    arguments = layer, layers.variables_for(layer)["params"], *layers.grouped(layer)
    exact = layers.training_and_inference(*arguments)
    with ops.bfloat16():
        rough = layers.training_and_inference(*arguments)

    # Rounding moves a few maxima to another point, and their gradients with them.
    for part, tolerance in {"inference": 0.01, "training": 0.01, "gradients": 0.2}.items():
        a, b = (np.concatenate(jax.tree.leaves(x[part]), axis=None) for x in (rough, exact))
        assert 0 < np.linalg.norm(a - b) < tolerance * np.linalg.norm(b), part
