"""Brings the float32 operands of `matmul.multiply` into the precision of its products.

A kernel's precision is the type of the scratch space that it is given. For bfloat16 an operand is
rounded into that space, in pairs along the axis that the product sums. For float32 it is used as
it is. So a kernel is written once, and all else that it holds is float32.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from pcnets._base.progress import log
from pcnets.ops import precision
from pcnets.ops.cpu.runtime import bridge, pairs
from pcnets.ops.cpu.runtime.arrays import Matrix
from pcnets.ops.cpu.runtime.pairs import for_pairs, pair_up, store_neighbors
from pcnets.ops.cpu.runtime.simd import LANES, load, load_within, splat, store, whole_vectors

type Operand = Shaped[np.ndarray, "rows columns"]  # Of float32, or of bfloat16 pairs.


def in_bfloat16() -> bool:
    """Returns whether products are to be in bfloat16: it is asked for, and the processor has it."""
    if precision.is_bfloat16() and not pairs.HAS_INSTRUCTIONS:
        _warn_once()
    return precision.is_bfloat16() and pairs.HAS_INSTRUCTIONS


def row_length(columns: int) -> int:
    """Returns a row stride one cache line over `columns`, to avoid cache conflicts between rows."""
    return columns + 16


def scratch(rows: int, width: int, bfloat16: bool) -> list[bridge.Output]:
    """Returns the space for a left operand of up to `rows` by `width`, and for a right panel."""
    if not bfloat16:
        return [((0, 0), jnp.float32)] * 2
    left, panel = (rows, row_length(whole_vectors(width))), (max(rows, width) // 2 + 1, LANES)
    return [(left, pairs.PAIR), (panel, pairs.PAIR)]


def prepared(kernels: Float[Array, "*layers inputs width"], bfloat16: bool) -> Array:
    """Does `summed_down` in JAX, once, for a right operand that many blocks will read."""
    if not bfloat16:
        return kernels
    *layers, inputs, width = kernels.shape
    rounded = kernels.astype(jnp.bfloat16).reshape(*layers, inputs // 2, 2, width)
    return jax.lax.bitcast_convert_type(rounded.mT, pairs.PAIR)


@functools.cache
def _warn_once() -> None:
    log.warning("This processor has no AVX-512 bfloat16 instructions, so layers run in float32.")


def _unchanged(values: Matrix, space: Operand) -> Operand:
    return values


@for_pairs(_unchanged)
def summed_across(values: Matrix, space: Operand) -> Operand:
    """Returns the operand for a product that sums over the columns of `values`."""
    rows, columns = values.shape
    for row in range(rows):
        for column in range(0, columns, LANES):
            store_neighbors(space, row, column >> 1, load_within(values, row, column))
    return space[:rows, : (columns + 1) // 2]


@for_pairs(_unchanged)
def summed_down(values: Operand, space: Operand) -> Operand:
    """Returns the operand for a product that sums over the rows, unless `values` is one.

    It reads whole vectors.
    """
    rows, columns = values.shape
    for column in range(0, columns, LANES):
        for pair in range(rows // 2):
            first, second = load(values, 2 * pair, column), load(values, 2 * pair + 1, column)
            store(space, pair, column, pair_up(first, second))
        if rows % 2:
            store(space, rows // 2, column, pair_up(load(values, rows - 1, column), splat(0.0)))
    return space[: (rows + 1) // 2, :columns]
