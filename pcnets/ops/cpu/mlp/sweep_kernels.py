"""Kernels that take groups of points through an MLP in blocks of rows that stay in cache.

A row is a slot of a group with a weight above zero. It enters the MLP as
`relu((per_point[point] - per_center[center]) * gain + shift)`, with the last two in `affine`. Every
width is a whole number of vectors, and `kernels`, `biases` and `hidden` hold one layer each along
their first axis, padded to one size. The weights of full products come from `operands.prepared`,
and `left` and `panel` from `operands.scratch`.
"""

import numpy as np
from jaxtyping import Float32, Int32, Shaped

from pcnets.ops.cpu.mlp.matmul import NO_FLOOR, multiply
from pcnets.ops.cpu.mlp.operands import Operand, summed_across, summed_down
from pcnets.ops.cpu.runtime.arrays import Indices, Matrix, Weights, clear
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned
from pcnets.ops.cpu.runtime.simd import LANES, accumulate, load, multiply_add, splat, store, where

type Widths = Int32[np.ndarray, " layers+1"]
type Stack = Float32[np.ndarray, "layers rows columns"]
type Operands = Shaped[np.ndarray, "layers rows columns"]
type Block = Int32[
    np.ndarray, "3 rows"
]  # Each row's center, its slot in that group, and its point.

CENTER, SLOT, POINT = range(3)


@compiled
def sweep(
    per_point: Matrix,
    per_center: Matrix,
    indices: Indices,
    weights: Weights,
    affine: Matrix,
    widths: Widths,
    kernels: Operands,
    biases: Stack,
    last_kernel: Operand,
    total: Matrix,
    gram: Matrix,
    pooled: Matrix,
    argmax: Int32[np.ndarray, "centers channels"],
    block: Block,
    hidden: Stack,
    spare: Matrix,
    zeros: Matrix,
    left: Operand,
    panel: Operand,
) -> None:
    """Runs the hidden layers, and sums up their output `h` in either or both of two ways.

    Unless `gram` is empty, `total` gets the weighted sum of `h`, and the upper triangle of `gram`
    that of its outer product. Unless `pooled` is empty, it gets each group's maximum of
    `h @ last_kernel`, and `argmax` the number of the row that holds it.
    """
    clear(total)
    clear(gram)
    clear(zeros)
    for center in range(len(pooled)):
        for column in range(0, pooled.shape[1], LANES):
            store(pooled, center, column, splat(-np.inf))
            store(argmax, center, column, splat(-1))
    width, cursor, rows_before = widths[-1], 0, 0
    while cursor < weights.size:
        rows, cursor = _next_block(indices, weights, cursor, block)
        _first_layer(per_point, per_center, affine, block, rows, hidden[0])
        _hidden_layers(widths, kernels, biases, rows, hidden, left, panel)
        output = hidden[len(kernels)]
        if len(gram):
            _add_moments(output, weights, block, rows, total, gram, spare, left, panel)
        if pooled.size:
            product = spare[:rows, : pooled.shape[1]]
            given = summed_across(output[:rows, :width], left)
            multiply(product, given, last_kernel[:, :], zeros[:, :], NO_FLOOR, panel)
            _keep_maxima(spare, block, rows, rows_before, pooled, argmax)
        rows_before += rows


@compiled
def sweep_backward(
    per_point: Matrix,
    per_center: Matrix,
    indices: Indices,
    weights: Weights,
    affine: Matrix,
    widths: Widths,
    kernels: Operands,
    biases: Stack,
    transposed_kernels: Operands,
    transposed_last: Matrix,
    argmax: Int32[np.ndarray, "centers channels"],
    d_total: Matrix,
    d_gram: Operand,
    d_pooled: Matrix,
    d_per_point: Matrix,
    d_per_center: Matrix,
    d_affine: Matrix,
    d_kernels: Stack,
    d_biases: Stack,
    d_transposed_last: Matrix,
    block: Block,
    hidden: Stack,
    d_hidden: Stack,
    zeros: Matrix,
    left: Operand,
    panel: Operand,
) -> None:
    """The gradient of `sweep`, given `d_gram` plus its transpose. Hidden layers are run again."""
    clear(d_per_point)
    clear(d_per_center)
    clear(d_affine)
    clear(d_kernels)
    clear(d_biases)
    clear(d_transposed_last)
    clear(zeros)
    width, cursor, rows_before = widths[-1], 0, 0
    while cursor < weights.size:
        rows, cursor = _next_block(indices, weights, cursor, block)
        _first_layer(per_point, per_center, affine, block, rows, hidden[0])
        _hidden_layers(widths, kernels, biases, rows, hidden, left, panel)
        output, d_output = hidden[len(kernels)], d_hidden[len(kernels)]
        given = summed_across(output[:rows, :width], left)
        multiply(d_output[:rows, :width], given, d_gram[:, :], d_total[:, :], NO_FLOOR, panel)
        _apply_weights(d_output, weights, block, rows, width)
        _max_pool_backward(
            output, transposed_last, argmax, d_pooled, block, rows, rows_before,
            d_output, d_transposed_last,
        )  # fmt: skip
        for layer in range(len(kernels) - 1, -1, -1):
            before, after = widths[layer], widths[layer + 1]
            _relu_backward(hidden[layer + 1], rows, after, d_hidden[layer + 1], d_biases[layer])
            d_after, d_kernel = (
                d_hidden[layer + 1, :rows, :after],
                d_kernels[layer, :before, :after],
            )
            given = summed_down(hidden[layer, :rows, :before], left).T
            multiply(d_kernel, given, d_after, d_kernel, NO_FLOOR, panel)
            d_before, kernel = d_hidden[layer, :rows, :before], transposed_kernels[layer, :, :]
            multiply(d_before, summed_across(d_after, left), kernel, zeros[:, :], NO_FLOOR, panel)
        _first_layer_backward(
            per_point,
            per_center,
            affine,
            block,
            rows,
            d_hidden[0],
            d_per_point,
            d_per_center,
            d_affine,
        )
        rows_before += rows


@compiled
def _next_block(indices: Indices, weights: Weights, cursor: int, block: Block) -> tuple[int, int]:
    """Lists the next rows in `block`. Returns their number, and the slot to go on from."""
    k, rows = weights.shape[1], 0
    center, slot = cursor // k, cursor % k
    while center < len(weights) and rows < block.shape[1]:
        block[CENTER, rows], block[SLOT, rows] = center, slot
        block[POINT, rows] = indices[center, slot]
        rows += weights[center, slot] > 0
        slot += 1
        if slot == k:
            center, slot = center + 1, 0
    return rows, center * k + slot


@compiled
def _first_layer(
    per_point: Matrix,
    per_center: Matrix,
    affine: Matrix,
    block: Block,
    rows: int,
    first: Matrix,
) -> None:
    zero = splat(0.0)
    for column in range(0, per_point.shape[1], LANES):
        gain, shift = load(affine, 0, column), load(affine, 1, column)
        for row in range(rows):
            center, point = block[CENTER, row], block[POINT, row]
            value = load(per_point, point, column) - load(per_center, center, column)
            value = multiply_add(value, gain, shift)
            store(first, row, column, where(value < zero, zero, value))


@compiled
def _hidden_layers(
    widths: Widths,
    kernels: Operands,
    biases: Stack,
    rows: int,
    hidden: Stack,
    left: Operand,
    panel: Operand,
) -> None:
    for layer in range(len(kernels)):
        before = summed_across(hidden[layer, :rows, : widths[layer]], left)
        after = hidden[layer + 1, :rows, : widths[layer + 1]]
        multiply(after, before, kernels[layer, :, :], biases[layer, :, :], 0.0, panel)


@compiled
def _add_moments(
    output: Matrix,
    weights: Weights,
    block: Block,
    rows: int,
    total: Matrix,
    gram: Matrix,
    weighted: Matrix,
    left: Operand,
    panel: Operand,
) -> None:
    """Adds a block's weighted rows to `total`, and their outer products to `gram`."""
    given = summed_down(output[:rows, : len(gram)], left).T
    for column in range(0, len(gram), LANES):
        running = splat(0.0)
        for row in range(rows):
            weight = splat(weights[block[CENTER, row], block[SLOT, row]])
            value = weight * load(output, row, column)
            store(weighted, row, 0, value)
            running = running + value
        accumulate(total, 0, column, running)
        end = column + LANES
        upper = gram[:end, column:end]
        multiply(upper, given, weighted[:rows, :], upper, NO_FLOOR, panel)


@compiled
def _end_of_group(block: Block, start: int, rows: int) -> int:
    center, end = block[CENTER, start], start + 1
    while end < rows and block[CENTER, unsigned(end)] == center:
        end += 1
    return end


@compiled
def _keep_maxima(
    values: Matrix, block: Block, rows: int, rows_before: int, pooled: Matrix, argmax: np.ndarray
) -> None:
    """Updates each group's maxima, and the rows that hold them, with a block of rows."""
    start = 0
    while start < rows:
        center, end = block[CENTER, start], _end_of_group(block, start, rows)
        for column in range(0, pooled.shape[1], LANES):
            best, best_row = load(pooled, center, column), load(argmax, center, column)
            running = splat(0.0)
            for row in range(start, end):
                value = load(values, row, column)
                best_row = where(value > best, splat(rows_before + row), best_row)
                best = where(value > best, value, best)
                running = running + value
            # A NaN loses every comparison, but it must show in the result as it does in JAX.
            store(pooled, center, column, where(running == running, best, running))
            store(argmax, center, column, best_row)
        start = end


@compiled
def _apply_weights(values: Matrix, weights: Weights, block: Block, rows: int, width: int) -> None:
    for row in range(rows):
        weight = weights[block[CENTER, row], block[SLOT, row]]
        if weight != 1:
            for column in range(0, width, LANES):
                store(values, row, column, splat(weight) * load(values, row, column))


@compiled
def _max_pool_backward(
    output: Matrix,
    transposed_last: Matrix,
    argmax: np.ndarray,
    d_pooled: Matrix,
    block: Block,
    rows: int,
    rows_before: int,
    d_output: Matrix,
    d_transposed_last: Matrix,
) -> None:
    """Backpropagates through max pooling and the last layer.

    Each channel's gradient goes to one row, so no full matrix product is needed.
    """
    start = 0
    while start < rows:
        center = block[CENTER, start]
        for channel in range(argmax.shape[1]):
            row = argmax[center, channel] - rows_before
            if 0 <= row < rows:
                gradient = splat(d_pooled[center, channel])
                for column in range(0, transposed_last.shape[1], LANES):
                    weight, value = (
                        load(transposed_last, channel, column),
                        load(output, row, column),
                    )
                    d_value = multiply_add(gradient, weight, load(d_output, row, column))
                    d_weight = multiply_add(
                        gradient, value, load(d_transposed_last, channel, column)
                    )
                    store(d_output, row, column, d_value)
                    store(d_transposed_last, channel, column, d_weight)
        start = _end_of_group(block, start, rows)


@compiled
def _relu_backward(output: Matrix, rows: int, width: int, d_output: Matrix, d_bias: Matrix) -> None:
    zero = splat(0.0)
    for column in range(0, width, LANES):
        running = zero
        for row in range(rows):
            gradient = where(load(output, row, column) > zero, load(d_output, row, column), zero)
            store(d_output, row, column, gradient)
            running = running + gradient
        accumulate(d_bias, 0, column, running)


@compiled
def _first_layer_backward(
    per_point: Matrix,
    per_center: Matrix,
    affine: Matrix,
    block: Block,
    rows: int,
    d_first: Matrix,
    d_per_point: Matrix,
    d_per_center: Matrix,
    d_affine: Matrix,
) -> None:
    """Backpropagates through the first norm and ReLU, to each row's point and center."""
    zero = splat(0.0)
    for column in range(0, d_per_point.shape[1], LANES):
        gain, shift, d_gain, d_shift = load(affine, 0, column), load(affine, 1, column), zero, zero
        start = 0
        while start < rows:
            center, end = block[CENTER, start], _end_of_group(block, start, rows)
            origin, d_origin = load(per_center, center, column), load(d_per_center, center, column)
            for row in range(start, end):
                value = load(per_point, block[POINT, row], column) - origin
                passed = multiply_add(value, gain, shift) > zero
                gradient = where(passed, load(d_first, row, column), zero)
                d_gain, d_shift = multiply_add(gradient, value, d_gain), d_shift + gradient
                accumulate(d_per_point, block[POINT, row], column, gradient * gain)
                d_origin = d_origin + (zero - gradient * gain)
            store(d_per_center, center, column, d_origin)
            start = end
        accumulate(d_affine, 0, column, d_gain)
        accumulate(d_affine, 1, column, d_shift)
