"""Hashes Python objects by what they compute, to tell edited code from the same code."""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib
import re
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

# Where decorators, methods and descriptors keep the function that they call.
_WRAPPED = "__wrapped__", "__func__", "fget", "func", "wrapped", "fwd", "bwd", "jvp"


def fingerprint(value: object) -> str:
    """Returns a hash that is the same in every process of one Python version.

    It covers the bytecode of the user's own functions and classes, and every value and further
    function that they refer to. Of an installed library it covers only names and arguments.
    """
    content = hashlib.sha256()
    for token in _tokens(value, {}):
        content.update(f"{token}\0".encode(errors="surrogatepass"))
    return content.hexdigest()[:16]


class ComparedByContent:
    """Makes a dataclass a static argument of `jax.jit`, even if it holds lists or a user's code.

    Equal content shares a compiled program, and edited code gets a new one.
    """

    @functools.cached_property
    def content_key(self) -> tuple[str, str]:
        # The `repr` tells apart the objects of libraries that the fingerprint cannot see into.
        return fingerprint(self), repr(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComparedByContent) and self.content_key == other.content_key

    def __hash__(self) -> int:
        return hash(self.content_key)


def _tokens(value: Any, seen: dict[int, Any]) -> Iterator[object]:
    if value is None or isinstance(value, str | bytes | int | float):
        yield repr(value)
        return
    if id(value) in seen:
        yield f"again {list(seen).index(id(value))}"
        return
    # Code is described once. Data is described each time, but for a container within itself.
    seen[id(value)] = value
    label, parts = _described(value)
    yield f"{label}({len(parts)})"
    for part in parts:
        yield from _tokens(part, seen)
    if not isinstance(value, type | types.FunctionType):
        del seen[id(value)]
    else:
        yield value.__qualname__


def _described(value: Any) -> tuple[str, list[Any]]:
    """Returns a label for a value, and the values that it is made of."""
    match value:
        case types.CodeType():
            return value.co_code.hex(), [value.co_names, value.co_consts]
        case types.FunctionType():
            return "function", _function_parts(value)
        case type() if not _is_installed_class(value):
            return "class", [value.__bases__, _class_attributes(value)]
        case type() | types.ModuleType():
            return getattr(value, "__module__", "") + value.__name__, []
        case functools.partial():
            return "partial", [value.func, value.args, value.keywords]
        case types.MethodType():
            return "method", [value.__func__, value.__self__]
        case Mapping():
            return "mapping", list(value.items())
        case list() | tuple():
            return "sequence", [type(value), *value]
        case set() | frozenset():
            return "set", sorted(map(fingerprint, value))
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return "object", [type(value), *(getattr(value, each.name, None) for each in fields)]
    if hasattr(value, "__array__"):
        is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(
            value.dtype, jax.dtypes.prng_key
        )
        array = np.asarray(jax.random.key_data(value) if is_key else value)
        return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}", []
    if wrapped := [getattr(value, name) for name in _WRAPPED if hasattr(value, name)]:
        return "wrapper", wrapped
    if not _is_installed_class(type(value)):
        return "object", [type(value), getattr(value, "__dict__", None)]
    return re.sub(r"0x[0-9a-fA-F]+", "", repr(value)), []


def _function_parts(function: types.FunctionType) -> list[Any]:
    closure = [
        cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()
    ]
    if _is_installed(function.__globals__):
        return [function.__module__, closure]
    steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]

    def named(*operations: str) -> list[str]:
        return sorted({step.argval for step in steps if step.opname in operations})

    def used_part(value: Any, within: tuple[Any, ...] = ()) -> Any:
        """Returns a value, or of a user's module the attributes that the function may read."""
        if not isinstance(value, types.ModuleType) or _is_installed(vars(value)) or value in within:
            return value
        names = named("LOAD_ATTR", "IMPORT_FROM")
        return {name: used_part(vars(value).get(name), (*within, value)) for name in names}

    referred = [*closure, *map(function.__globals__.get, named("LOAD_GLOBAL"))]
    for name in filter(None, named("IMPORT_NAME")):
        with contextlib.suppress(ImportError):
            referred.append(importlib.import_module(name))
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, *defaults, *map(used_part, referred)]


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _class_attributes(cls: type) -> dict[str, Any]:
    """Returns what the class's author wrote, without what Python and decorators add to it."""
    written = {"__call__", "__post_init__"} | (
        set() if dataclasses.is_dataclass(cls) else {"__init__"}
    )
    return {
        name: value
        for name, value in sorted(vars(cls).items())
        if name in written or not name.startswith(("__", "_abc_"))
    }


def _is_installed_class(cls: type) -> bool:
    namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    is_found = cls.__qualname__.partition(".")[0] in namespace or not cls.__flags__ & 1 << 9
    return is_found and _is_installed(namespace)


def _is_installed(namespace: Mapping[str, Any]) -> bool:
    """Returns whether a module's namespace is that of Python, pcnets or an installed package."""
    package = str(namespace.get("__name__")).partition(".")[0]
    folders = Path(namespace.get("__file__") or "").parts
    is_package = "site-packages" in folders or "dist-packages" in folders
    return is_package or package == "pcnets" or package in sys.stdlib_module_names
