"""Chooses between an operator's definition in plain JAX and its CPU kernel."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp

from pcnets.ops.sharding import varying_like

_pure = jax.make_user_context(default_value=False)  # Part of every jit cache key.


def pure() -> AbstractContextManager[Any]:
    """Switches off the CPU kernels, so that operators, layers and models trace in plain JAX.

    `jax.export` needs this, and so do forward-mode and higher derivatives of training. A jitted
    function is traced again when it is called inside the context.

    Returns:
        A context manager, for use as `with pcnets.ops.pure():`.
    """
    return _pure(True)


def by_platform[Result](
    plain: Callable[..., Result], cpu: Callable[..., Result], *arguments: Any
) -> Result:
    """Calls `cpu` where the program is compiled for a CPU in float32, and `plain` elsewhere."""
    dtypes = {jnp.result_type(leaf) for leaf in jax.tree.leaves(arguments)}
    floats = {dtype for dtype in dtypes if jnp.issubdtype(dtype, jnp.floating)}
    # With an accelerator, merely tracing `cpu` would compile kernels that never run.
    if _pure.value or floats - {jnp.dtype(jnp.float32)} or jax.default_backend() != "cpu":
        return plain(*arguments)
    # Outside jit, a gradient would allocate the activations of the form that does not run.
    plain = jax.checkpoint(plain)
    return jax.lax.platform_dependent(*varying_like(arguments, arguments), cpu=cpu, default=plain)


def differentiated_as[Result](
    plain: Callable[..., Result], cpu: Callable[..., Result]
) -> Callable[..., Result]:
    """Returns a function that computes `cpu` and takes its derivatives from `plain`.

    Unlike a kernel's own gradient, those exist in both modes and of every order.
    """
    function = jax.custom_jvp(cpu)
    function.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    return function
