"""Mixed precision for the plain forms, which accelerators run."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

_bfloat16 = jax.make_user_context(default_value=False)  # Part of every jit cache key.


def bfloat16(enabled: bool = True) -> AbstractContextManager[Any]:
    """Inside `with bfloat16():`, layers multiply and hold their grouped activations in bfloat16.

    Geometry, statistics, parameters and outputs stay in float32, and so do the CPU kernels.
    """
    return _bfloat16(enabled)


def lowered(array: Array) -> Array:
    """In the type that products take."""
    return array.astype(jnp.bfloat16) if _bfloat16.value else array
