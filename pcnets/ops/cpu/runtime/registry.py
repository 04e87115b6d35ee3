"""Compiles a kernel for its operands' types, once per machine, and registers it with XLA."""

import functools
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import filelock
import jax
import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.core.caching import Cache
from numba.core.runtime import rtsys

from pcnets._base import storage
from pcnets.ops.cpu.runtime import handler
from pcnets.ops.cpu.runtime.compiler import Definition, Type, instruction
from pcnets.ops.cpu.runtime.native import symbol

type Operands = tuple[tuple[np.dtype, int], ...]  # Each one's dtype and rank, less the batch axes.

_lock = threading.Lock()
_kernels: dict[str, tuple[Callable[..., None], Operands]] = {}
_callbacks: dict[str, tuple[Any, Any]] = {}  # XLA holds only their addresses.


def target_name(kernel: Callable[..., None], inputs: Operands, outputs: Operands) -> str:
    """The name under which `jax.ffi.ffi_call` finds the kernel."""
    key = storage.digest(_sources(), kernel.__module__, inputs, outputs)
    name = f"pcnets_{kernel.__name__.strip('_')}_{key}"
    with _lock:
        if name not in _callbacks:
            _kernels[name] = kernel, inputs + outputs
            _callbacks[name] = _register(name, output_rank=outputs[0][1])
    return name


def _register(name: str, output_rank: int) -> tuple[Any, Any]:
    # These close over plain values alone, or Numba could not cache them.
    def work(job: int) -> int:
        item = handler.next_item(job, False)
        while item >= 0:
            _run_item(name, job, item)
            item = handler.next_item(job, True)
        return 0

    def handle(frame: int) -> int:
        return handler.handle(frame, symbol(name), output_rank)

    worker = _compile(work, name)
    llvmlite.binding.add_symbol(name, worker.address)
    entry = _compile(handle, name)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(entry.ctypes), platform="cpu")
    return worker, entry


def _compile(function: Callable[[int], int], name: str) -> Any:
    function.__qualname__ = f"{name}_{function.__name__}"  # Names its cache files.
    folder = storage.cache_dir("kernels")
    # Numba's cache is not safe between processes, and only a global setting moves it.
    with (
        filelock.FileLock(folder / "lock"),
        mock.patch.object(numba.config, "CACHE_DIR", str(folder)),
        mock.patch.object(Cache, "load_overload", _load_quickly),
    ):
        try:
            return numba.cfunc("int64(int64)", cache=True, error_model="numpy")(function)
        except (EOFError, pickle.UnpicklingError) as error:
            raise storage.damaged(folder) from error


def _load_quickly(cache: Any, signature: Any, context: Any) -> Any:
    """Numba would first load all that it needs to compile, which takes half a second."""
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


@instruction
def _run_item(typing: Any, name: Type, job: Type, item: Type) -> Definition | None:
    """Calls the named kernel with one item's share of each operand."""
    if not isinstance(name, types.StringLiteral):
        return None
    kernel, operands = _kernels[name.literal_value]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def invoke(function: Any, argument_types: list[Type], arguments: list[Any]) -> Any:
            callee = typing.resolve_value_type(function)
            resolved = callee.get_call_type(typing, tuple(argument_types), {})
            return context.get_function(callee, resolved)(builder, arguments)

        word, array_types, arrays = types.int64, [], []
        for position, (dtype, rank) in enumerate(operands):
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


@functools.cache
def _sources() -> str:
    """Numba's cache notices a change to a function's own file, but not to those that it calls."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return storage.digest(*(path.read_bytes() for path in sources))
