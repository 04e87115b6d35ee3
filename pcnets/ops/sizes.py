"""Keeps a loop over clouds of many sizes, without `jit`, from compiling a program for each.

Each would take a good part of a second, and memory that is never freed.
"""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping
from typing import Any, cast

import jax
import jax.core
import jax.extend.core
import jax.numpy as jnp
import numpy as np

from pcnets import parallel

type Arguments = Mapping[str, Any]
# Given a result for padded arguments, and those that the caller gave, returns the caller's part.
type Trim = Callable[[np.ndarray, Arguments], np.ndarray]

_SMALLEST = 64


class Shapes:
    """The shapes with which one operator has been called, of which the first few get a program.

    So a caller with fixed shapes pays for no padding, and for no copy from a device.
    """

    def __init__(self, few: int = 8) -> None:
        self._few, self._compiled = few, set[Hashable]()

    def are_too_many(self, *arguments: Any) -> bool:
        """Returns whether a call should go through the host, and not get a program of its own."""
        leaves = jax.tree.leaves(arguments)
        key = _key(leaves)
        if key not in self._compiled and _is_eager() and all(map(_is_in_one_place, leaves)):
            if len(self._compiled) >= self._few:
                return True
            self._compiled.add(key)
        _make_room(self, key)
        return False


def in_few_sizes[Function: Callable[..., Any]](
    trim: Trim, *groups: tuple[str, ...]
) -> Callable[[Function], Function]:
    """Pads an operator's arguments to one of a few sizes, once it has seen too many.

    Args:
        trim: Is applied to each array of the result.
        groups: Names of arguments. A group is clouds, followed by what else has a row for each of
            their points; or else one count, which is rounded up.
    """

    def decorate(function: Function) -> Function:
        signature, shapes = inspect.signature(function), Shapes()

        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            if not shapes.are_too_many(arguments, options):
                return function(*arguments, **options)
            bound = signature.bind(*arguments, **options)
            given, device = dict(bound.arguments), device_of(arguments, options)
            try:
                for group in groups:
                    bound.arguments.update(_padded(given, group, device))
                make_room(shapes, dict(bound.arguments))
                results = jax.device_get(function(*bound.args, **bound.kwargs))
            except ValueError:
                results = None
            if results is None:  # For a message with the caller's own shapes.
                return function(*arguments, **options)
            return jax.device_put(jax.tree.map(lambda each: trim(each, given), results), device)

        return cast(Function, call)

    return decorate


def rows_of(name: str) -> Trim:
    """Returns the `Trim` of a result that has a row for each point of the named argument."""
    return lambda result, given: result[..., : np.shape(given[name])[-2], :]


def make_room(operator: Hashable, *arguments: Any) -> None:
    """Bounds the programs that padding cannot spare, such as those of many batch sizes."""
    _make_room(operator, _key(jax.tree.leaves(arguments)))


def device_of(*arguments: Any) -> Any:
    """Returns the device to which the caller has committed an argument, or None."""
    arrays = (leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Array))
    return next((array.sharding for array in arrays if array.committed), None)


def rounded_up(size: int) -> int:
    """Returns the next of 64, 96, 128, 192, 256 and so on."""
    step = 1 << max(size - 1, _SMALLEST - 1).bit_length() - 2
    return max(size + -size % step, _SMALLEST)


def _padded(given: Arguments, group: tuple[str, ...], device: Any) -> Arguments:
    """Pads on the host, since padding on the device would itself be a program for each size."""
    if isinstance(count := given[group[0]], int | np.integer):
        return {group[0]: rounded_up(int(count))}
    points, *others = (jax.device_get(given.get(name)) for name in group)
    points = np.asarray(points, None if jnp.result_type(points) == np.float64 else np.float32)
    if points.ndim < 2 or not points.size:
        raise ValueError("there are no points to pad")
    axis, padded = points.ndim - 2, {}
    extra = rounded_up(points.shape[axis]) - points.shape[axis]
    for name, array in zip(group, (points, *others), strict=True):
        if array is not None:
            widths = [(0, extra * (each == axis)) for each in range(np.ndim(array))]
            padded[name] = np.pad(array, widths, constant_values=np.nan if array is points else 0)
    return padded if device is None else jax.device_put(padded, device)


@functools.lru_cache(64)
def _make_room(operator: Hashable, key: Hashable) -> None:
    """Looks only when a program is likely to be new, since looking takes milliseconds."""
    parallel.make_room_for_programs()


def _key(leaves: list[Any]) -> Hashable:
    """Returns what tells one call's program from another's: its shapes and its counts."""
    return tuple(leaf if isinstance(leaf, int) else getattr(leaf, "shape", ()) for leaf in leaves)


def _is_eager() -> bool:
    """Returns whether nothing is being traced, not even a call whose arguments are constants."""
    state = jax.extend.core.get_opaque_trace_state()
    with jax.core.eval_context():
        return state == jax.extend.core.get_opaque_trace_state()


def _is_in_one_place(leaf: Any) -> bool:
    return not isinstance(leaf, jax.Array) or len(leaf.sharding.device_set) == 1
