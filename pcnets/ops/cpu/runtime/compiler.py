"""The two ways to extend what kernels can call: with Python, or with LLVM instructions."""

from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np
from numba import types

# Given Numba's context, an LLVM builder, the call's signature and its values, writes the code.
type Emitter = Callable[[Any, Any, Any, Any], Any]
type Definition = tuple[Any, Emitter]
Type = types.Type

# An index of this type spares the check for a negative one, which matters in the tightest loops.
unsigned: Any = np.uint32


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Marks a kernel or its helper for Numba. It may not allocate or raise, as XLA cannot tell."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.extending.register_jitable(**options)(function)  # pyright: ignore[reportReturnType]


def instruction(define: Callable[..., Definition | None]) -> Callable[..., Any]:
    """Makes a Numba intrinsic from a function that maps argument types to a `Definition`."""
    return numba.extending.intrinsic(prefer_literal=True)(define)
