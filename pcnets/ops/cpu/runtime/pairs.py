"""AVX-512's bfloat16 instructions, which work on pairs of values that fill one float32 lane.

Numba has no bfloat16, so an array of pairs has the type `PAIR`, and a `Vector` carries their bits.
Conversions round to the nearest even value, and keep NaN and infinity.
"""

from collections.abc import Callable
from typing import Any, override

import numba
import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pcnets.ops.cpu.runtime.compiler import Definition, Type, instruction
from pcnets.ops.cpu.runtime.simd import FEATURES, LANES, address_of

HAS_INSTRUCTIONS = "+avx512bf16" in FEATURES and "+avx512f" in FEATURES
PAIR = np.uint32


class _Bfloat(ir.Type):
    @override
    def _to_string(self) -> Any:
        return "bfloat"

    @override
    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bfloat)

    @override
    def __hash__(self) -> int:
        return hash(_Bfloat)


# One register, which is half of a `Vector`, as either type.
_FLOATS, _BFLOATS = ir.VectorType(ir.FloatType(), LANES // 2), ir.VectorType(_Bfloat(), LANES)


def for_pairs[Function: Callable[..., Any]](
    otherwise: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Like `compiled`, for a function whose last argument, and no other, holds pairs.

    Any other call goes to `otherwise`. Numba chooses as it compiles, so a float32 kernel has none
    of these instructions.
    """

    def mark(function: Function) -> Function:
        def choose(*arguments: Any) -> Callable[..., Any]:
            pair = numba.from_dtype(np.dtype(PAIR))
            *others, last = (getattr(each, "dtype", each) == pair for each in arguments)
            return function if last and not any(others) else otherwise

        options: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}
        numba.extending.overload(function, jit_options=options, strict=False)(choose)
        return function

    return mark


@instruction
def store_neighbors(_: Any, array: Type, row: Type, column: Type, vector: Type) -> Definition:
    """Stores lanes 2i and 2i + 1 as the pair `array[row, column + i]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = address_of(context, builder, signature, values)
        pairs = _rounded(builder, *_registers(builder, values[3]))
        builder.store(pairs, builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.none(array, types.intp, types.intp, vector), emit


@instruction
def pair_up(_: Any, first: Type, second: Type) -> Definition:
    """Makes a pair in each lane, of that lane's values in two vectors."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zipped = [lane // 2 + lane % 2 * (LANES // 2) for lane in range(LANES)]
        results = []
        for both in zip(*(_registers(builder, vector) for vector in values), strict=True):
            bits = builder.bitcast(_rounded(builder, *both), ir.VectorType(ir.IntType(16), LANES))
            results.append(builder.bitcast(_shuffle(builder, bits, bits, zipped), _FLOATS))
        return _shuffle(builder, results[0], results[1], range(LANES))

    return first(first, second), emit


@instruction
def dot_add(_: Any, a: Type, b: Type, c: Type) -> Definition:
    """Adds both products of the pairs in `a` and `b` to the float32 in each lane of `c`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        results = []
        for *factors, sums in zip(*(_registers(builder, each) for each in values), strict=True):
            operands = (builder.bitcast(factor, _BFLOATS) for factor in factors)
            results.append(_call(builder, "dpbf16ps", _FLOATS, sums, *operands))
        return _shuffle(builder, results[0], results[1], range(LANES))

    return c(a, b, c), emit


def _rounded(builder: Any, low: Any, high: Any) -> Any:
    """Rounds two registers into one."""
    return builder.bitcast(_call(builder, "cvtne2ps2bf16", _BFLOATS, high, low), _FLOATS)


def _registers(builder: Any, vector: Any) -> list[Any]:
    half = LANES // 2
    return [_shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half)]


def _shuffle(builder: Any, first: Any, second: Any, lanes: range | list[int]) -> Any:
    mask = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
    return builder.shuffle_vector(first, second, mask)


def _call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    shape = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.x86.avx512bf16.{name}.512"
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)
