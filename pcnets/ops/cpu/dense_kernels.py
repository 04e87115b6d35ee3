"""Kernels for a Dense layer, which bring each axis's rows to their weights in blocks."""

import numpy as np
from jaxtyping import Float32, Int32

from pcnets.ops.cpu.compiler import compiled
from pcnets.ops.cpu.matmul import NO_FLOOR, Matrix, clear, multiply
from pcnets.ops.cpu.simd import LANES, accumulate, load, multiply_add, splat, store, where

PerAxis = Float32[np.ndarray, "axes rows columns"]
Rows = Int32[np.ndarray, " rows"]


@compiled
def product(
    values: Matrix,
    affine: Float32[np.ndarray, "3 c"],
    axes: Rows,
    weights: Float32[np.ndarray, " rows"],
    kernels: PerAxis,
    biases: PerAxis,
    products: Matrix,
    sums: Float32[np.ndarray, "2 width"],
    chosen: Rows,
    inputs: Matrix,
    outputs: Matrix,
) -> None:
    """See `dense._product`."""
    clear(sums)
    depth, width = kernels.shape[1:]
    for start in range(0, len(axes), len(chosen)):
        for axis in range(len(kernels)):
            count = _gather(values, affine, axes, axis, start, chosen, inputs)
            left, right = inputs[:count, :depth], kernels[axis, :, :]
            multiply(outputs[:count, :width], left, right, biases[axis, :, :], NO_FLOOR)
            for column in range(0, width, LANES):
                total, squares = splat(0.0), splat(0.0)
                for slot in range(count):
                    value = load(outputs, slot, column)
                    store(products, chosen[slot], column, value)
                    weighted = splat(weights[chosen[slot]]) * value
                    total, squares = total + weighted, multiply_add(weighted, value, squares)
                accumulate(sums, 0, column, total)
                accumulate(sums, 1, column, squares)


@compiled
def product_backward(
    values: Matrix,
    affine: Float32[np.ndarray, "3 c"],
    axes: Rows,
    weights: Float32[np.ndarray, " rows"],
    kernels: PerAxis,
    products: Matrix,
    d_products: Matrix,
    d_sums: Float32[np.ndarray, "2 width"],
    d_values: Matrix,
    d_affine: Float32[np.ndarray, "3 c"],
    d_kernels: PerAxis,
    d_biases: PerAxis,
    chosen: Rows,
    inputs: Matrix,
    d_outputs: Matrix,
    panel: Float32[np.ndarray, "width+1 lanes"],
) -> None:
    """The gradient of `product`."""
    clear(d_affine)
    clear(d_kernels)
    clear(d_biases)
    depth, width = kernels.shape[1:]
    zero = splat(0.0)
    store(panel, width, 0, zero)
    for start in range(0, len(axes), len(chosen)):
        for axis in range(len(kernels)):
            count = _gather(values, affine, axes, axis, start, chosen, inputs)
            for column in range(0, width, LANES):
                d_total, slope = load(d_sums, 0, column), splat(2.0) * load(d_sums, 1, column)
                d_bias = zero
                for slot in range(count):
                    row = chosen[slot]
                    by_sums = multiply_add(slope, load(products, row, column), d_total)
                    gradient = multiply_add(
                        splat(weights[row]), by_sums, load(d_products, row, column)
                    )
                    store(d_outputs, slot, column, gradient)
                    d_bias = d_bias + gradient
                accumulate(d_biases[axis], 0, column, d_bias)
            d_kernel, d_output = d_kernels[axis, :, :], d_outputs[:count, :width]
            multiply(d_kernel, inputs[:count, :depth].T, d_output, d_kernel, NO_FLOOR)

            for column in range(0, depth, LANES):
                for lane in range(LANES):  # A panel of the transposed weights.
                    for inner in range(width):
                        panel[inner, lane] = kernels[axis, column + lane, inner]
                d_inputs = inputs[:count, column : column + LANES]
                multiply(d_inputs, d_output, panel[:, :], panel[width:, :], NO_FLOOR)
                gain, shift = load(affine, 0, column), load(affine, 1, column)
                lowest, d_gain, d_shift = load(affine, 2, column), zero, zero
                for slot in range(count):
                    value = load(values, chosen[slot], column)
                    passed = multiply_add(value, gain, shift) > lowest
                    gradient = where(passed, load(inputs, slot, column), zero)
                    store(d_values, chosen[slot], column, gradient * gain)
                    d_gain, d_shift = multiply_add(gradient, value, d_gain), d_shift + gradient
                accumulate(d_affine, 0, column, d_gain)
                accumulate(d_affine, 1, column, d_shift)


@compiled
def _gather(
    values: Matrix,
    affine: Matrix,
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
    for slot in range(count):
        for column in range(0, values.shape[1], LANES):
            value, lowest = load(values, chosen[slot], column), load(affine, 2, column)
            value = multiply_add(value, load(affine, 0, column), load(affine, 1, column))
            store(inputs, slot, column, where(value < lowest, lowest, value))
    return count
