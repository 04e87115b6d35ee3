"""Kernels for one level of Kd-Net, which bring each axis's nodes to their weights in blocks."""

import numpy as np
from jaxtyping import Float32, Int32

from pcnets.ops.cpu.compiler import compiled
from pcnets.ops.cpu.matmul import NO_FLOOR, Matrix, clear, multiply
from pcnets.ops.cpu.simd import LANES, accumulate, load, multiply_add, splat, store, where

PerAxis = Float32[np.ndarray, "axes rows columns"]
Rows = Int32[np.ndarray, " rows"]


@compiled
def merge(
    pairs: Matrix,
    affine: Float32[np.ndarray, "2 c"],
    floor: Float32[np.ndarray, " 1"],
    axes: Rows,
    weights: Float32[np.ndarray, " rows"],
    kernels: PerAxis,
    biases: PerAxis,
    merged: Matrix,
    sums: Float32[np.ndarray, "2 width"],
    chosen: Rows,
    inputs: Matrix,
    outputs: Matrix,
) -> None:
    """See `merging._merge_level`."""
    clear(sums)
    depth, width = kernels.shape[1:]
    for start in range(0, len(axes), len(chosen)):
        for axis in range(len(kernels)):
            count = _gather(pairs, affine, floor[0], axes, axis, start, chosen, inputs)
            left, right = inputs[:count, :depth], kernels[axis, :, :]
            multiply(outputs[:count, :width], left, right, biases[axis, :, :], NO_FLOOR)
            for column in range(0, width, LANES):
                total, squares = splat(0.0), splat(0.0)
                for slot in range(count):
                    value = load(outputs, slot, column)
                    store(merged, chosen[slot], column, value)
                    weighted = splat(weights[chosen[slot]]) * value
                    total, squares = total + weighted, multiply_add(weighted, value, squares)
                accumulate(sums, 0, column, total)
                accumulate(sums, 1, column, squares)


@compiled
def merge_backward(
    pairs: Matrix,
    affine: Float32[np.ndarray, "2 c"],
    floor: Float32[np.ndarray, " 1"],
    axes: Rows,
    weights: Float32[np.ndarray, " rows"],
    kernels: PerAxis,
    merged: Matrix,
    d_merged: Matrix,
    d_sums: Float32[np.ndarray, "2 width"],
    d_pairs: Matrix,
    d_affine: Float32[np.ndarray, "2 c"],
    d_kernels: PerAxis,
    d_biases: PerAxis,
    chosen: Rows,
    inputs: Matrix,
    d_outputs: Matrix,
    panel: Float32[np.ndarray, "width+1 lanes"],
) -> None:
    """The gradient of `merge`."""
    clear(d_affine)
    clear(d_kernels)
    clear(d_biases)
    depth, width = kernels.shape[1:]
    zero, lowest = splat(0.0), splat(floor[0])
    store(panel, width, 0, zero)
    for start in range(0, len(axes), len(chosen)):
        for axis in range(len(kernels)):
            count = _gather(pairs, affine, floor[0], axes, axis, start, chosen, inputs)
            for column in range(0, width, LANES):
                d_total, slope = load(d_sums, 0, column), splat(2.0) * load(d_sums, 1, column)
                d_bias = zero
                for slot in range(count):
                    row = chosen[slot]
                    by_sums = multiply_add(slope, load(merged, row, column), d_total)
                    gradient = multiply_add(
                        splat(weights[row]), by_sums, load(d_merged, row, column)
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
                gain, shift, d_gain, d_shift = (
                    load(affine, 0, column),
                    load(affine, 1, column),
                    zero,
                    zero,
                )
                for slot in range(count):
                    value = load(pairs, chosen[slot], column)
                    passed = multiply_add(value, gain, shift) > lowest
                    gradient = where(passed, load(inputs, slot, column), zero)
                    store(d_pairs, chosen[slot], column, gradient * gain)
                    d_gain, d_shift = multiply_add(gradient, value, d_gain), d_shift + gradient
                accumulate(d_affine, 0, column, d_gain)
                accumulate(d_affine, 1, column, d_shift)


@compiled
def _gather(
    pairs: Matrix,
    affine: Matrix,
    floor: float,
    axes: Rows,
    axis: int,
    start: int,
    chosen: Rows,
    inputs: Matrix,
) -> int:
    """Lists one axis's rows of the block at `start`, activates them, and returns their number."""
    count, lowest = 0, splat(floor)
    for row in range(start, min(start + len(chosen), len(axes))):
        chosen[count] = row
        count += axes[row] == axis
    for slot in range(count):
        for column in range(0, pairs.shape[1], LANES):
            value = load(pairs, chosen[slot], column)
            value = multiply_add(value, load(affine, 0, column), load(affine, 1, column))
            store(inputs, slot, column, where(value < lowest, lowest, value))
    return count
