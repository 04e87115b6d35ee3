"""The one matrix product of the kernels, with operands in float32 or bfloat16 and float32 sums.

It stands in for BLAS, whose thread limit is process-wide, and which would need further passes
over each block for the bias and the ReLU.
"""

import numpy as np

from pcnets.ops.cpu.mlp.operands import Operand, summed_down
from pcnets.ops.cpu.runtime.arrays import Matrix
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned
from pcnets.ops.cpu.runtime.pairs import dot_add, for_pairs
from pcnets.ops.cpu.runtime.simd import (
    LANES,
    Vector,
    load,
    multiply_add,
    registers,
    splat,
    store,
    store_transposed,
    where,
)

# Six vectors of sums, a vector of `right` and a scalar fill AVX2's 16 registers. AVX-512 has room
# for eight, which hide the longer latency of its bfloat16 product.
_TILE_ROWS = 8 if LANES == 32 else 6
NO_FLOOR = -np.inf


@compiled
def multiply(
    out: Matrix, left: Operand, right: Operand, start: Matrix, floor: float, panel: Operand
) -> None:
    """`out = maximum(start + left @ right, floor)`, over the rows and columns that `out` has.

    `left` comes from `operands` and may have any strides. The others need adjacent columns, in
    whole vectors. `start` may be one row, or `out` itself. Unless `right` is prepared, it is
    brought into the precision of `left` in `panel`, one vector of columns at a time.
    """
    last, last_start, lowest = len(out) - 1, len(start) - 1, splat(floor)
    sums = registers(_TILE_ROWS)
    for column in range(0, out.shape[1], LANES):
        factors = summed_down(right[:, column : column + LANES], panel)
        for first in range(0, len(out), _TILE_ROWS):
            # Past the end a tile repeats the last row, and so stores the same values again.
            for row in range(_TILE_ROWS):
                store(sums, row, 0, load(start, min(first + row, last_start), column))
            for inner in range(left.shape[1]):
                factor = load(factors, inner, 0)
                for row in range(_TILE_ROWS):
                    value = left[unsigned(min(first + row, last)), inner]
                    store(sums, row, 0, _add_product(load(sums, row, 0), factor, value))
            for row in range(_TILE_ROWS):
                total = load(sums, row, 0)
                store(out, min(first + row, last), column, where(total < lowest, lowest, total))


def _add_float_product(total: Vector, factor: Vector, value: float) -> Vector:
    return multiply_add(splat(value), factor, total)


@for_pairs(_add_float_product)
def _add_product(total: Vector, factor: Vector, value: float) -> Vector:
    return dot_add(splat(value), factor, total)


@compiled
def transpose(rows: Matrix, out: Matrix) -> None:
    """Transposes up to `LANES` rows, of whole vectors each, into the first columns of `out`."""
    for column in range(0, rows.shape[1], LANES):
        if len(rows) == LANES:
            store_transposed(out, column, rows, column)
            continue
        for row in range(len(rows)):
            for lane in range(column, column + LANES):
                out[lane, row] = rows[row, lane]
