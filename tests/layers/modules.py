"""Variables for Linen modules, and calls to them, at little cost in compilation."""

import functools

import jax
import numpy as np

from pcnets import ops
from tests.helpers import shaken
from tests.ops import quick

KEY = jax.random.key(0)


def variable_shapes(module, *inputs, **options):
    with ops.pure():  # Traces one form of each operator in place of two.
        return jax.eval_shape(module.init, KEY, *inputs, **options)


def random_variables(module, *inputs, **options):
    """Draws variables in NumPy, since `init` would compile the whole module once more."""
    rng = np.random.default_rng(0)

    def draw(array):
        fan_in = array.shape[-2] if array.ndim > 1 else 1
        return rng.normal(0, fan_in**-0.5, array.shape).astype(np.float32)

    return shaken(jax.tree.map(draw, variable_shapes(module, *inputs, **options)))


@functools.partial(quick.jit, static_argnames=("module", "train", "method"))
def apply(module, variables, *inputs, train=False, method=None, **options):
    """`module.apply` as one program, which tests with equal modules and shapes share.

    With `train` it also returns the updated statistics.
    """
    mutable = "batch_stats" if train else False
    return module.apply(variables, *inputs, train=train, method=method, mutable=mutable, **options)


def assert_slope_matches(score, points):
    """Checks the gradient of a scalar function against a finite difference along it."""
    function = quick.jit(jax.value_and_grad(score))
    gradient = np.asarray(function(points)[1])
    length = np.linalg.norm(gradient)
    assert length > 0
    after, before = (
        float(function(points + step * gradient / length)[0]) for step in (1e-3, -1e-3)
    )
    np.testing.assert_allclose((after - before) / 2e-3, length, rtol=0.05)
