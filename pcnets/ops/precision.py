"""Mixed precision for the plain forms, which accelerators run."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

_bfloat16 = jax.make_user_context(default_value=False)  # Part of every jit cache key.


def bfloat16(enabled: bool = True) -> AbstractContextManager[Any]:
    """Makes layers multiply, and hold their grouped activations, in bfloat16.

    Geometry, statistics, parameters and outputs stay in float32, and so do the CPU kernels.

    Args:
        enabled: False restores float32, even inside another such context.

    Returns:
        A context manager, for use as `with pcnets.ops.bfloat16():`.
    """
    return _bfloat16(enabled)


def to_compute_dtype(array: Array) -> Array:
    """Casts an operand of a matrix product to bfloat16, if mixed precision is on."""
    return array.astype(jnp.bfloat16) if _bfloat16.value else array
