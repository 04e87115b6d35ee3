"""Lets public functions take NumPy arrays of either byte order, as binary files yield them."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np


def any_byte_order[Function: Callable[..., Any]](function: Function) -> Function:
    """Converts a function's NumPy arguments to the machine's byte order. It goes above `jax.jit`.

    JAX itself refuses arrays of the other order with a `TypeError`.
    """

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        options = {name: _native(value) for name, value in options.items()}
        return function(*map(_native, arguments), **options)

    return cast(Function, call)


def _native(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.isnative:
        return value.astype(value.dtype.newbyteorder("="))
    return value
