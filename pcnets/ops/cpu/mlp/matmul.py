"""The one matrix product of the kernels.

It stands in for BLAS, whose thread limit is process-wide, and which would need further passes
over each block for the bias and the ReLU.
"""

import numpy as np

from pcnets.ops.cpu.runtime.arrays import Matrix
from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.simd import (
    LANES,
    load,
    multiply_add,
    splat,
    store,
    store_transposed,
    where,
)

TILE_ROWS = 6  # Six vectors of sums, a vector of `right` and a scalar fill AVX2's 16 registers.
NO_FLOOR = -np.inf


def row_length(columns: int) -> int:
    """Returns a row stride one cache line over `columns`, to avoid cache conflicts between rows."""
    return columns + 16


@compiled
def multiply(out: Matrix, left: Matrix, right: Matrix, start: Matrix, floor: float) -> None:
    """`out = maximum(start + left @ right, floor)`, over the rows and columns that `out` has.

    `left` may have any strides and sets the depth. The others need adjacent columns, in whole
    vectors. `start` may be one row, or `out` itself.
    """
    last, last_start, lowest = len(out) - 1, len(start) - 1, splat(floor)
    for column in range(0, out.shape[1], LANES):
        for r0 in range(0, len(out), TILE_ROWS):
            # Past the end a tile repeats the last row, and so stores the same values again.
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            r4, r5 = min(r0 + 4, last), min(r0 + 5, last)
            s0 = load(start, min(r0, last_start), column)
            s1 = load(start, min(r1, last_start), column)
            s2 = load(start, min(r2, last_start), column)
            s3 = load(start, min(r3, last_start), column)
            s4 = load(start, min(r4, last_start), column)
            s5 = load(start, min(r5, last_start), column)
            for inner in range(left.shape[1]):
                factor = load(right, inner, column)
                s0 = multiply_add(splat(left[r0, inner]), factor, s0)
                s1 = multiply_add(splat(left[r1, inner]), factor, s1)
                s2 = multiply_add(splat(left[r2, inner]), factor, s2)
                s3 = multiply_add(splat(left[r3, inner]), factor, s3)
                s4 = multiply_add(splat(left[r4, inner]), factor, s4)
                s5 = multiply_add(splat(left[r5, inner]), factor, s5)
            store(out, r0, column, where(s0 < lowest, lowest, s0))
            store(out, r1, column, where(s1 < lowest, lowest, s1))
            store(out, r2, column, where(s2 < lowest, lowest, s2))
            store(out, r3, column, where(s3 < lowest, lowest, s3))
            store(out, r4, column, where(s4 < lowest, lowest, s4))
            store(out, r5, column, where(s5 < lowest, lowest, s5))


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
