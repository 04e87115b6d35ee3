"""Lets public functions take NumPy arrays of either byte order, as binary files yield them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np


def any_byte_order[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Converts a function's NumPy arguments to the machine's byte order. It goes above `jax.jit`.

    JAX refuses the other order when it traces a call, but a call that is already compiled reads
    the bytes as if they were native, and gives wrong results without an error.
    """

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Result:
        return function(*map(_native, arguments), **{k: _native(v) for k, v in options.items()})

    return call


def _native(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.isnative:
        return value.astype(value.dtype.newbyteorder("="))
    return value
