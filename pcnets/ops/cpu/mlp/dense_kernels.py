"""Kernels for a Dense layer, which multiply the rows that share a matrix in blocks.

A row's input is `maximum([left, right] * gain + shift, floor)`, with those three in `affine`.
Inputs and outputs have any width. All else is padded to whole vectors. `space` and `panel` come
from `operands.scratch`.
"""

import numpy as np
from jaxtyping import Float32, Int32

from pcnets.ops.cpu.mlp.matmul import NO_FLOOR, multiply, transpose
from pcnets.ops.cpu.mlp.operands import Operand, summed_across, summed_down
from pcnets.ops.cpu.runtime.arrays import Matrix, clear
from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.simd import (
    LANES,
    Vector,
    accumulate,
    load,
    load_within,
    multiply_add,
    prefetch,
    splat,
    store,
    store_within,
    where,
)

type PerAxis = Float32[np.ndarray, "axes rows columns"]
type Rows = Int32[np.ndarray, " rows"]
type Affine = Float32[np.ndarray, "3 c"]


@compiled
def product(
    left: Matrix,
    right: Matrix,
    affine: Affine,
    axes: Rows,
    weights: Float32[np.ndarray, " rows"],
    kernels: PerAxis,
    biases: PerAxis,
    products: Matrix,
    sums: Float32[np.ndarray, "2 width"],
    chosen: Rows,
    inputs: Matrix,
    outputs: Matrix,
    space: Operand,
    panel: Operand,
) -> None:
    """Writes each row's product to `products`, and their weighted sum and squares to `sums`."""
    clear(sums)
    depth, width = left.shape[1] + right.shape[1], biases.shape[2]
    for start in range(0, len(axes), len(chosen)):
        for axis in range(len(kernels)):
            count = _gather(left, right, affine, axes, axis, start, chosen, inputs)
            if not count:
                continue
            given, kernel = summed_across(inputs[:count, :depth], space), kernels[axis, :, :]
            multiply(outputs[:count, :width], given, kernel, biases[axis, :, :], NO_FLOOR, panel)
            for slot in range(count):
                for column in range(0, width, LANES):
                    _write(products, chosen, slot, column, load(outputs, slot, column))
            for column in range(0, width, LANES):
                total, squares = splat(0.0), splat(0.0)
                for slot in range(count):
                    value = load(outputs, slot, column)
                    weighted = splat(weights[chosen[slot]]) * value
                    total, squares = total + weighted, multiply_add(weighted, value, squares)
                accumulate(sums, 0, column, total)
                accumulate(sums, 1, column, squares)


@compiled
def product_backward(
    left: Matrix,
    right: Matrix,
    affine: Affine,
    axes: Rows,
    weights: Float32[np.ndarray, " rows"],
    kernels: PerAxis,
    products: Matrix,
    d_products: Matrix,
    d_sums: Float32[np.ndarray, "2 width"],
    d_left: Matrix,
    d_right: Matrix,
    d_affine: Affine,
    d_kernels: PerAxis,
    d_biases: PerAxis,
    chosen: Rows,
    inputs: Matrix,
    d_outputs: Matrix,
    space: Operand,
    panel: Operand,
    transposed: Float32[np.ndarray, "width+1 lanes"],
) -> None:
    """Computes the gradient of `product`, and skips that of its inputs if `d_left` is empty."""
    clear(d_affine)
    clear(d_kernels)
    clear(d_biases)
    clear(transposed)
    depth, width = left.shape[1] + right.shape[1], d_biases.shape[2]
    for start in range(0, len(axes), len(chosen)):
        for axis in range(len(kernels)):
            count = _gather(left, right, affine, axes, axis, start, chosen, inputs)
            if not count:
                continue
            for slot in range(count):
                weight = splat(weights[chosen[slot]])
                for column in range(0, width, LANES):
                    slope = splat(2.0) * load(d_sums, 1, column)
                    value = _read(products, chosen, slot, column)
                    by_sums = multiply_add(slope, value, load(d_sums, 0, column))
                    given_gradient = _read(d_products, chosen, slot, column)
                    store(d_outputs, slot, column, multiply_add(weight, by_sums, given_gradient))
            for column in range(0, width, LANES):
                total = load(d_biases[axis], 0, column)
                for slot in range(count):
                    total = total + load(d_outputs, slot, column)
                store(d_biases[axis], 0, column, total)
            d_kernel, d_output = d_kernels[axis, :, :], d_outputs[:count, :width]
            given = summed_down(inputs[:count, :depth], space).T
            multiply(d_kernel, given, d_output, d_kernel, NO_FLOOR, panel)
            if not len(d_left):
                continue

            given, zeros = summed_across(d_output, space), transposed[width:, :]
            for column in range(0, depth, LANES):
                transpose(kernels[axis, column : column + LANES], transposed)
                d_inputs = inputs[:count, column : column + LANES]
                multiply(d_inputs, given, transposed[:width, :], zeros, NO_FLOOR, panel)
            _activation_backward(left, 0, affine, chosen, count, inputs, d_left, d_affine)
            _activation_backward(
                right, left.shape[1], affine, chosen, count, inputs, d_right, d_affine
            )


@compiled
def _read(values: Matrix, chosen: Rows, slot: int, column: int) -> Vector:
    """Loads from a chosen row, and asks for the same place in the next block.

    Narrow layers wait for memory, and the processor cannot foresee the rows of one axis.
    """
    prefetch(values, chosen[slot] + len(chosen), column)
    return load_within(values, chosen[slot], column)


@compiled
def _write(values: Matrix, chosen: Rows, slot: int, column: int, vector: Vector) -> None:
    """Stores in a chosen row, and looks ahead as `_read` does."""
    prefetch(values, chosen[slot] + len(chosen), column)
    store_within(values, chosen[slot], column, vector)


@compiled
def _gather(
    left: Matrix,
    right: Matrix,
    affine: Affine,
    axes: Rows,
    axis: int,
    start: int,
    chosen: Rows,
    inputs: Matrix,
) -> int:
    """Lists one axis's rows of the block at `start`, activates them, and returns their number."""
    count = 0
    for row in range(start, min(start + len(chosen), len(axes))):
        chosen[count] = row
        count += axes[row] == axis
    for values, offset in ((left, 0), (right, left.shape[1])):
        for slot in range(count):
            for column in range(0, values.shape[1], LANES):
                value, place = _read(values, chosen, slot, column), offset + column
                value = multiply_add(value, load(affine, 0, place), load(affine, 1, place))
                lowest = load(affine, 2, place)
                store(inputs, slot, place, where(value < lowest, lowest, value))
    return count


@compiled
def _activation_backward(
    values: Matrix,
    offset: int,
    affine: Affine,
    chosen: Rows,
    count: int,
    d_inputs: Matrix,
    d_values: Matrix,
    d_affine: Affine,
) -> None:
    """Backpropagates `d_inputs` through the pending norm and ReLU of one part of the input."""
    for column in range(0, values.shape[1], LANES):
        place, own = offset + column, (1 << min(values.shape[1] - column, LANES)) - 1
        gain, shift, floor = load(affine, 0, place), load(affine, 1, place), load(affine, 2, place)
        d_gain, d_shift = load(d_affine, 0, place), load(d_affine, 1, place)
        for slot in range(count):
            value = load_within(values, chosen[slot], column)
            passed = multiply_add(value, gain, shift) > floor
            gradient = where(passed & own, load(d_inputs, slot, place), splat(0.0))
            _write(d_values, chosen, slot, column, gradient * gain)
            d_gain, d_shift = d_gain + gradient * value, d_shift + gradient
        store(d_affine, 0, place, d_gain)
        store(d_affine, 1, place, d_shift)


@compiled
def argmax_rows(
    values: Matrix,
    gains: Matrix,
    weights: Float32[np.ndarray, " rows"],
    rows: Int32[np.ndarray, "1 c"],
) -> None:
    """Writes the row of each channel's maximum to `rows`. NaN counts as highest."""
    for column in range(0, values.shape[1], LANES):
        gain, best, best_row = load_within(gains, 0, column), splat(-np.inf), splat(0)
        for row in range(len(values)):
            if weights[row] > 0:
                value = load_within(values, row, column) * gain
                leads = (value > best) | ~(value == value)
                best, best_row = where(leads, value, best), where(leads, splat(row), best_row)
        store(rows, 0, column, best_row)
