"""Raw memory and C calls for the FFI handler. Every pointer is held as an integer."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pcnets.ops.cpu.runtime.compiler import Definition, Type, compiled, instruction

_WORD = ir.IntType(64)


@instruction
def pointer(_: Any, address: Type) -> Definition:
    """Converts an address to the pointer that `numba.carray` takes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), emit


@compiled
def words(address: Any) -> np.ndarray:
    """Views a C struct or array as 8-byte words. Nothing checks the length."""
    return numba.carray(pointer(address), (1 << 32,), np.int64)


@instruction
def fetch_add(_: Any, array: Type, index: Type, amount: Type) -> Definition:
    """Adds to `array[index]` atomically, and returns what it held before."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [values[1]]), values[2], "seq_cst")

    return types.int64(array, types.int64, types.int64), emit


@instruction
def symbol(_: Any, name: Type) -> Definition | None:
    """Returns a C function's address. It is resolved at load time, so its caller can be cached."""
    if not isinstance(name, types.StringLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = ir.FunctionType(_WORD, [_WORD])
        function = cgutils.get_or_insert_function(builder.module, shape, name.literal_value)
        return builder.ptrtoint(function, _WORD)

    return types.int64(name), emit


@instruction
def call(_: Any, address: Type, first: Type, second: Type) -> Definition:
    """Calls a C function of up to two words. On 64-bit machines a spare one is ignored."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = ir.FunctionType(_WORD, [_WORD, _WORD])
        return builder.call(builder.inttoptr(values[0], shape.as_pointer()), values[1:])

    return types.int64(types.int64, types.int64, types.int64), emit
