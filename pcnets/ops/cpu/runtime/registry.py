"""Compiles a kernel for its operands' types, once per machine, and registers it with XLA."""

import pkgutil
import threading
from collections.abc import Callable
from typing import Any

import jax
import llvmlite.binding
import numba
import numpy as np
from numba import types

from pcnets._base import storage
from pcnets.ops.cpu.runtime import cache, handler
from pcnets.ops.cpu.runtime.compiler import Definition, Type, instruction
from pcnets.ops.cpu.runtime.native import symbol

type Operands = tuple[tuple[np.dtype, int], ...]  # Each one's dtype and rank, less the batch axes.

_lock = threading.Lock()
_kernels: dict[str, tuple[Callable[..., None], Operands, Operands]] = {}
_callbacks: dict[str, tuple[Any, Any]] = {}  # XLA holds only their addresses.


def target_name(kernel: Callable[..., None], inputs: Operands, outputs: Operands) -> str:
    """Compiles and registers a kernel if need be, and returns its name for `jax.ffi.ffi_call`."""
    key = storage.digest(cache.source_digest(), kernel.__module__, inputs, outputs)
    name = f"pcnets_{kernel.__name__.strip('_')}_{key}"
    with _lock:
        if name not in _callbacks:
            _kernels[name] = kernel, inputs, outputs
            _callbacks[name] = _register(name, output_rank=outputs[0][1])
    return name


def described() -> dict[str, list[Any]]:
    """Returns the registered kernels by name, as JSON values for `register_described`."""
    return {
        name: [
            f"{kernel.__module__}:{kernel.__name__}",
            *([(dtype.name, rank) for dtype, rank in side] for side in sides),
        ]
        for name, (kernel, *sides) in list(_kernels.items())
    }


def register_described(description: list[Any]) -> None:
    """Registers a kernel that a program from another process calls."""
    kernel, *sides = description
    inputs, outputs = (tuple((np.dtype(name), rank) for name, rank in side) for side in sides)
    target_name(pkgutil.resolve_name(kernel), inputs, outputs)


def _register(name: str, output_rank: int) -> tuple[Any, Any]:
    """Registers a kernel's entry point with XLA, and returns the callbacks to keep alive."""

    def work(job: int) -> int:
        item = handler.next_item(job, False)
        while item >= 0:
            _run_item(name, job, item)
            item = handler.next_item(job, True)
        return 0

    def handle(frame: int) -> int:
        return handler.handle(frame, symbol(name), output_rank)

    worker = cache.load_or_compile(work, f"{name}_work")
    llvmlite.binding.add_symbol(name, worker.address)
    entry = cache.load_or_compile(handle, f"{name}_handle")
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(entry.ctypes), platform="cpu")
    return worker, entry


@instruction
def _run_item(typing: Any, name: Type, job: Type, item: Type) -> Definition | None:
    """Calls the named kernel with one item's share of each operand."""
    if not isinstance(name, types.StringLiteral):
        return None
    kernel, inputs, outputs = _kernels[name.literal_value]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def invoke(function: Any, argument_types: list[Type], arguments: list[Any]) -> Any:
            callee = typing.resolve_value_type(function)
            resolved = callee.get_call_type(typing, tuple(argument_types), {})
            return context.get_function(callee, resolved)(builder, arguments)

        word, array_types, arrays = types.int64, [], []
        for position, (dtype, rank) in enumerate(inputs + outputs):
            array_type = types.Array(numba.from_dtype(dtype), rank, "C")
            arguments = [
                *values[1:],
                context.get_constant(word, position),
                context.get_constant_null(array_type),
                context.get_constant(word, dtype.itemsize),
            ]
            array_types.append(array_type)
            arrays.append(invoke(handler.operand, [word, word, word, array_type, word], arguments))
        invoke(kernel, array_types, arrays)

    return types.none(name, types.int64, types.int64), emit
