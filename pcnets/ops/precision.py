"""Mixed precision: the switch that both forms read, and the cast of the plain ones."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

_bfloat16 = jax.make_user_context(default_value=False)  # Part of every jit cache key.


def bfloat16(enabled: bool = True) -> AbstractContextManager[Any]:
    """Makes layers multiply in bfloat16.

    Geometry, statistics, parameters and outputs stay in float32. An accelerator also holds grouped
    activations in bfloat16. A CPU without AVX-512's bfloat16 instructions runs in float32, and
    says so once.

    Args:
        enabled: False restores float32, even inside another such context.

    Returns:
        A context manager, for use as `with pcnets.ops.bfloat16():`.
    """
    return _bfloat16(enabled)


def is_bfloat16() -> bool:
    """Returns whether mixed precision is on."""
    return _bfloat16.value


def to_compute_dtype(array: Array) -> Array:
    """Casts an operand of a matrix product to bfloat16, if mixed precision is on."""
    return array.astype(jnp.bfloat16) if is_bfloat16() else array
