"""Keeps the traces of built-in models from one command to the next.

XLA's cache spares compiling, but it is looked up by the trace, and for a few clouds tracing takes
longer than all the rest.
"""

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from pcnets._base import storage
from pcnets.inference.pose_search import Candidates
from pcnets.ops.cpu.availability import has_kernels

_PROGRAM, _KERNELS = "program.jax", "kernels.json"
_LIBRARIES = "jax", "flax", "numba", "numpy"

_is_on = False

jax.export.register_namedtuple_serialization(Candidates, serialized_name="pcnets.Candidates")


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """Switches this on. It is for commands, since a user's program may patch what is traced."""
    global _is_on
    _is_on = jax.device_count() == 1 and jax.default_backend() == "cpu" and has_kernels()
    try:
        yield
    finally:
        _is_on = False


def scores(program: Any, *arguments: Any) -> Any:
    """Returns `program.scores(*arguments)`, for a program that is all pcnets' own code."""
    if not _is_on:
        return program.scores(*arguments)
    leaves, structure = jax.tree.flatten(arguments)
    inputs = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return _traced(program, structure, inputs)(*leaves)


@functools.lru_cache(16)
def _traced(program: Any, structure: Any, inputs: tuple[Any, ...]) -> Callable[..., Any]:
    function = jax.jit(lambda *leaves: program.scores(*structure.unflatten(leaves)))
    key = storage.digest(_surroundings(), program.content_key, str(structure), inputs)
    try:
        folder = storage.cached_folder("traces", key, functools.partial(_save, function, inputs))
    except OSError as error:  # Such as a full disk.
        storage.warn_not_cached(error)
        return function
    return _load(folder)


def _save(function: Any, inputs: tuple[Any, ...], folder: Path) -> None:
    from pcnets.ops.cpu.runtime import registry

    function.trace(*inputs)  # Which registers its kernels.
    kernels = registry.described()
    allowed = list(map(jax.export.DisabledSafetyCheck.custom_call, kernels))
    exported = jax.export.export(function, disabled_checks=allowed)(*inputs)
    text = exported.mlir_module()
    (folder / _PROGRAM).write_bytes(exported.serialize())
    storage.write_json(folder / _KERNELS, [each for name, each in kernels.items() if name in text])


def _load(folder: Path) -> Callable[..., Any]:
    from pcnets.ops.cpu.runtime import registry

    try:
        for kernel in json.loads((folder / _KERNELS).read_text()):
            registry.register_described(kernel)
        return jax.jit(jax.export.deserialize(bytearray((folder / _PROGRAM).read_bytes())).call)
    except Exception as error:  # Flatbuffers has no error of its own.
        raise storage.damaged(folder) from error


@functools.cache
def _surroundings() -> tuple[object, ...]:
    """Returns all that decides a trace, but the program and its inputs."""
    from pcnets.ops.cpu.runtime import cache, simd

    versions = [sys.modules[name].__version__ for name in _LIBRARIES]
    return cache.digest_of(Path(__file__).parents[1]), versions, simd.FEATURES, jax.config.values
