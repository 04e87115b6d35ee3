"""A `Vector` of float32 lanes for kernels, since Numba will not keep a tile in registers itself.

Vectors add, subtract and multiply lane by lane. A comparison gives an integer with one bit for
each lane. Nothing here reorders arithmetic, and only `multiply_add` may round differently.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import lower_builtin, models, register_model, type_callable

from pcnets.ops.cpu.runtime.compiler import Definition, Type, instruction

_CHOSEN = getattr(numba.config, "CPU_FEATURES", None)  # Empty for a generic processor.
FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
# Two registers with AVX-512 or AVX2 and four with NEON, which is what `matmul.multiply` needs.
LANES = 32 if "+avx512f" in FEATURES else 16

type Vector = Any
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ALIGNMENT = ir.IntType(32)(4)


class _VectorType(types.Type):
    """Numba's name for the LLVM vector."""


_VECTOR = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Type) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def whole_vectors(count: int) -> int:
    """Rounds a number of floats up to a multiple of `LANES`."""
    return -(-count // LANES) * LANES


@instruction
def load(_: Any, array: Type, row: Type, column: Type) -> Definition:
    """`array[row, column : column + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address_of(context, builder, signature, values), align=4)

    return _VECTOR(array, types.intp, types.intp), emit


@instruction
def store(_: Any, array: Type, row: Type, column: Type, vector: Type) -> Definition:
    """`array[row, column : column + LANES] = vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], address_of(context, builder, signature, values), align=4)

    return types.none(array, types.intp, types.intp, vector), emit


@instruction
def accumulate(_: Any, array: Type, row: Type, column: Type, vector: Type) -> Definition:
    """`array[row, column : column + LANES] += vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = address_of(context, builder, signature, values)
        builder.store(builder.fadd(builder.load(address, align=4), values[3]), address, align=4)

    return types.none(array, types.intp, types.intp, vector), emit


@instruction
def prefetch(_: Any, array: Type, row: Type, column: Type) -> Definition:
    """Starts to bring a vector into the cache. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, number = address_of(context, builder, signature, values), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[number] * 3])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, second_level, of_data = number(0), number(2), number(1)
        for offset in range(0, 4 * LANES, 64):  # The bytes of a cache line.
            line = cgutils.pointer_add(builder, address, offset, cgutils.voidptr_t)
            builder.call(function, [line, for_reading, second_level, of_data])

    return types.none(array, types.intp, types.intp), emit


@instruction
def load_within(_: Any, array: Type, row: Type, column: Type) -> Definition:
    """`load`, with zeros for any lanes beyond the end of the row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, result = (
            address_of(context, builder, signature, values),
            cgutils.alloca_once(builder, _LLVM_VECTOR),
        )
        is_whole, lanes = _lanes_within(context, builder, signature, values)
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with part:
                arguments = [address, _ALIGNMENT, lanes, _LLVM_VECTOR(None)]
                builder.store(
                    _llvm_function("llvm.masked.load", _LLVM_VECTOR)(
                        context, builder, signature, arguments
                    ),
                    result,
                )
        return builder.load(result)

    return _VECTOR(array, types.intp, types.intp), emit


@instruction
def store_within(_: Any, array: Type, row: Type, column: Type, vector: Type) -> Definition:
    """`store`, without any lanes beyond the end of the row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = address_of(context, builder, signature, values)
        is_whole, lanes = _lanes_within(context, builder, signature, values)
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(values[3], address, align=4)
            with part:
                arguments = [values[3], address, _ALIGNMENT, lanes]
                _llvm_function("llvm.masked.store", ir.VoidType())(
                    context, builder, signature, arguments
                )

    return types.none(array, types.intp, types.intp, vector), emit


@instruction
def store_transposed(_: Any, out: Type, row: Type, array: Type, column: Type) -> Definition:
    """`out[row : row + LANES, :LANES] = array[:LANES, column : column + LANES].T`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(position: int, row: Any, column: Any) -> Any:
            own = types.none(signature.args[position])
            return address_of(context, builder, own, [values[position], row, column])

        index, half = values[1].type, LANES // 2
        rows = [builder.load(address(2, index(i), values[3]), align=4) for i in range(LANES)]
        # Interleaving the two halves of the rows, as often as LANES has bits, transposes them.
        zipped = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
        masks = [ir.VectorType(ir.IntType(32), LANES)([i + by for i in zipped]) for by in (0, half)]
        for _round in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        for i, vector in enumerate(rows):
            builder.store(vector, address(0, builder.add(values[1], index(i)), index(0)), align=4)

    return types.none(out, types.intp, array, types.intp), emit


@instruction
def registers(_: Any, count: Type) -> Definition | None:
    """A matrix of `count` vectors, which stays in registers if only short loops index it."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    matrix = types.Array(types.float32, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        space = cgutils.alloca_once(builder, ir.ArrayType(_LLVM_VECTOR, count.literal_value))
        array, word = (
            context.make_array(matrix)(context, builder),
            context.get_value_type(types.intp),
        )
        context.populate_array(
            array,
            data=builder.bitcast(space, array.data.type),
            shape=[word(count.literal_value), word(LANES)],
            strides=[word(4 * LANES), word(4)],
            itemsize=4,
            meminfo=None,
        )
        return array._getvalue()

    return matrix(count), emit


@instruction
def splat(_: Any, value: Type) -> Definition:
    """A value in every lane. An integer keeps its bits, to be stored in an int32 array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = builder.bitcast(values[0], ir.FloatType())
        first = builder.insert_element(_LLVM_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _VECTOR(types.int32 if isinstance(value, types.Integer) else types.float32), emit


@instruction
def multiply_add(_: Any, a: Type, b: Type, c: Type) -> Definition:
    """`a * b + c`, in one instruction where the processor has it."""
    return _VECTOR(a, b, c), _llvm_function("llvm.fmuladd", _LLVM_VECTOR)


@instruction
def largest(_: Any, vector: Type) -> Definition:
    """The maximum over the lanes, none of which may be NaN."""
    return types.float32(vector), _llvm_function("llvm.vector.reduce.fmax", ir.FloatType(), "nnan")


@instruction
def smallest(_: Any, vector: Type) -> Definition:
    """The minimum over the lanes, none of which may be NaN."""
    return types.float32(vector), _llvm_function("llvm.vector.reduce.fmin", ir.FloatType(), "nnan")


@instruction
def where(_: Any, lanes: Type, a: Type, b: Type) -> Definition:
    """`a` in the lanes whose bit is set, and `b` in the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.trunc(values[0], ir.IntType(LANES))
        chosen = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(chosen, values[1], values[2])

    return _VECTOR(types.int64, a, b), emit


@instruction
def first_lane(_: Any, lanes: Type) -> Definition:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@instruction
def count_lanes(_: Any, lanes: Type) -> Definition:
    """The number of set bits."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


def address_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Points to the vector at an instruction's first three arguments: array, row and column."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, array_type, array, values[1:3])
    return builder.bitcast(first, _LLVM_VECTOR.as_pointer())


def _lanes_within(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """Whether a vector lies wholly in its row, and if not, which of its lanes do."""
    shape = context.make_array(signature.args[0])(context, builder, values[0]).shape
    left = builder.sub(builder.extract_value(shape, 1), values[2])
    bits = builder.trunc(
        builder.sub(builder.shl(left.type(1), left), left.type(1)), ir.IntType(LANES)
    )
    is_whole = builder.icmp_signed(">=", left, left.type(LANES))
    return is_whole, builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))


def _llvm_function(name: str, result: ir.Type, *flags: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, shape, f"{name}.v{LANES}f32")
        return builder.call(function, values, fastmath=flags)

    return emit


def _define_operator(function: Any, result: Type, emit: Callable[[Any, Any, Any], Any]) -> None:
    type_callable(function)(lambda _: lambda a, b: result if a == b == _VECTOR else None)
    lower_builtin(function, _VectorType, _VectorType)(
        lambda context, builder, signature, values: emit(builder, *values)
    )


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(symbol, a, b), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return emit


_define_operator(operator.add, _VECTOR, ir.IRBuilder.fadd)
_define_operator(operator.sub, _VECTOR, ir.IRBuilder.fsub)
_define_operator(operator.mul, _VECTOR, ir.IRBuilder.fmul)
_define_operator(operator.lt, types.int64, _comparison("<"))
_define_operator(operator.gt, types.int64, _comparison(">"))
_define_operator(operator.ge, types.int64, _comparison(">="))
_define_operator(operator.eq, types.int64, _comparison("=="))
