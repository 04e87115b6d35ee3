"""Chooses between an operator's definition in plain JAX and its kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp

from pcnets.ops.cpu.availability import has_kernels
from pcnets.ops.sharding import varying_like

_pure = jax.make_user_context(default_value=False)  # Part of every jit cache key.
_gpu_kernels = jax.make_user_context(default_value=False)


def pure() -> AbstractContextManager[Any]:
    """Switches off the kernels, so that operators, layers and models trace in plain JAX.

    `jax.export` needs this, and so do forward-mode and higher derivatives of training. A jitted
    function is traced again when it is called inside the context.

    Returns:
        A context manager, for use as `with pcnets.ops.pure():`.
    """
    return _pure(True)


def gpu_kernels() -> AbstractContextManager[Any]:
    """Samples clouds of up to 4,096 points with one Pallas kernel, on NVIDIA's Hopper GPUs.

    The kernel has been interpreted and compiled, but has not run on a GPU, so it is not the
    default. `pcnets check` compares its results with the CPU's.

    Returns:
        A context manager, for use as `with pcnets.ops.gpu_kernels():`.
    """
    return _gpu_kernels(True)


def by_platform[Result](
    plain: Callable[..., Result],
    cpu: Callable[..., Result],
    *arguments: Any,
    gpu: Callable[..., Result] | None = None,
) -> Result:
    """Calls the kernel for the platform that the program is compiled for, or else `plain`.

    Kernels are for float32 alone.
    """
    dtypes = {jnp.result_type(leaf) for leaf in jax.tree.leaves(arguments)}
    floats = {dtype for dtype in dtypes if jnp.issubdtype(dtype, jnp.floating)}
    if _pure.value or floats - {jnp.dtype(jnp.float32)}:
        return plain(*arguments)
    if gpu and _gpu_kernels.value:
        return jax.lax.platform_dependent(*arguments, cuda=gpu, default=plain)
    # On an accelerator, merely tracing `cpu` would compile kernels in vain.
    if jax.default_backend() != "cpu" or not has_kernels():
        return plain(*arguments)
    arguments = varying_like(arguments, arguments)
    if _is_bound_to_cpus():  # Tracing both forms would nearly double the time to a first result.
        return cpu(*arguments)
    # Outside jit, a gradient would allocate the activations of the form that does not run.
    plain = jax.checkpoint(plain)
    return jax.lax.platform_dependent(*arguments, cpu=cpu, default=plain)


def _is_bound_to_cpus() -> bool:
    """Returns whether the current mesh says that the program will run on CPUs."""
    device = jax.sharding.get_abstract_mesh().abstract_device
    return device is not None and device.device_kind == "cpu"


def differentiated_as[Result](
    plain: Callable[..., Result], cpu: Callable[..., Result]
) -> Callable[..., Result]:
    """Returns a function that computes `cpu` and takes its derivatives from `plain`.

    Unlike a kernel's own gradient, those exist in both modes and of every order.
    """
    function = jax.custom_jvp(cpu)
    function.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    return function
