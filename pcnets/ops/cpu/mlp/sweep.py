"""One differentiable pass over the rows of an MLP: the JAX side of `sweep_kernels`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops.cpu.mlp import operands, sweep_kernels
from pcnets.ops.cpu.mlp.operands import row_length
from pcnets.ops.cpu.runtime import bridge

_BLOCK_ROWS = 192
_MANY_VALUES = 1 << 16

type PerPoint = Float[Array, "b 1 n c"]
type PerCenter = Float[Array, "b parts m c"]
type Hidden = Sequence[tuple[Float[Array, "inputs width"], Float[Array, " width"]]]
type Maxima = Float[Array, "b parts m channels"]


class Groups(NamedTuple):
    """Each cloud's groups, cut into the parts that threads share."""

    indices: Int[Array, "b parts m k"]
    weights: Float[Array, "b parts m k"]


class Sums(NamedTuple):
    """Weighted sums over all rows: of the row, and of its outer product with itself."""

    total: Float[Array, " width"]
    gram: Float[Array, "width width"]


def _sweep(
    per_point: PerPoint,
    per_center: PerCenter,
    affine: Float[Array, "2 c"],
    hidden: Hidden,
    last_kernel: Float[Array, "width channels"] | None,
    groups: Groups,
    with_sums: bool,
    bfloat16: bool,
) -> tuple[Sums | None, Maxima]:
    """Takes `relu((per_point - per_center) * gain + shift)` for each slot through `hidden`.

    Returns:
        The sums of the result, if asked for, and each group's maximum of its product with
        `last_kernel`, which has no channels if there is no such kernel.
    """
    return _forward(
        per_point, per_center, affine, hidden, last_kernel, groups, with_sums, bfloat16
    )[0]


def _forward(
    per_point: PerPoint,
    per_center: PerCenter,
    affine: Float[Array, "2 c"],
    hidden: Hidden,
    last_kernel: Array | None,
    groups: Groups,
    with_sums: bool,
    bfloat16: bool,
) -> tuple[tuple[Sums | None, Maxima], Any]:
    widths = _widths(per_point, hidden)
    last = _or_empty(last_kernel, widths[-1])
    summed, pooled = widths[-1] * with_sums, (per_center.shape[2], last.shape[1])
    widest = row_length(max(*widths, last.shape[1]))
    sizes, kernels, biases = _packed(widths, hidden)
    kernels, spaced_last = (operands.prepared(each, bfloat16) for each in (kernels, _spaced(last)))
    total, gram, maxima, argmax, *_ = bridge.run(
        sweep_kernels.sweep,
        [per_point, per_center, *groups, *_shared(affine, sizes, kernels, biases, spaced_last)],
        [
            ((1, summed), jnp.float32),
            ((summed, row_length(summed)), jnp.float32),
            (pooled, jnp.float32),
            (pooled, jnp.int32),
            *_scratch(widths),
            ((_BLOCK_ROWS, widest), jnp.float32),
            ((1, widest), jnp.float32),
            *operands.scratch(_BLOCK_ROWS, max(widths), bfloat16),
        ],
        batch_rank=2,
    )
    upper = _over_items(gram)[:, :summed]
    sums = Sums(total.sum(axis=(0, 1, 2)), jnp.triu(upper) + jnp.triu(upper, 1).T)
    residuals = per_point, per_center, affine, hidden, last_kernel, groups, argmax
    return (sums if with_sums else None, maxima), residuals


def _backward(
    with_sums: bool, bfloat16: bool, residuals: Any, cotangents: tuple[Sums | None, Maxima]
) -> Any:
    per_point, per_center, affine, hidden, last_kernel, groups, argmax = residuals
    d_sums, d_maxima = cotangents
    widths = _widths(per_point, hidden)
    last, width = _or_empty(last_kernel, widths[-1]), widths[-1]
    d_total, d_gram = d_sums or Sums(
        jnp.zeros(width, last.dtype), jnp.zeros((width, width), last.dtype)
    )
    sizes, kernels, biases = _packed(widths, hidden)
    transposed = _stacked([kernel.T for kernel, _ in hidden], max(widths), max(widths))
    block, activations = _scratch(widths)
    ready_kernels, transposed, d_gram = (
        operands.prepared(each, bfloat16)
        for each in (kernels, transposed, _spaced(d_gram + d_gram.T))
    )

    d_per_point, d_per_center, d_affine, d_kernels, d_biases, d_last, *_ = bridge.run(
        sweep_kernels.sweep_backward,
        [
            per_point,
            per_center,
            *groups,
            *_shared(affine, sizes, ready_kernels, biases, transposed, last.T),
            argmax,
            *_shared(d_total[None], d_gram),
            d_maxima,
        ],
        [
            *((array.shape[2:], jnp.float32) for array in (per_point, per_center)),
            *((array.shape, jnp.float32) for array in (affine, kernels, biases, last.T)),
            block,
            activations,
            activations,
            (biases.shape[1:], jnp.float32),
            *operands.scratch(_BLOCK_ROWS, max(widths), bfloat16),
        ],
        batch_rank=2,
    )
    d_affine, d_kernels, d_biases, d_last = map(
        _over_items, (d_affine, d_kernels, d_biases, d_last)
    )
    d_hidden = [
        (d_kernels[depth, : len(kernel), : len(bias)], d_biases[depth, 0, : len(bias)])
        for depth, (kernel, bias) in enumerate(hidden)
    ]
    d_last = None if last_kernel is None else d_last.T
    return bridge.sum_cloud_parts(d_per_point), d_per_center, d_affine, d_hidden, d_last, None


sweep = jax.custom_vjp(_sweep, nondiff_argnums=(6, 7))
sweep.defvjp(_forward, _backward)


def _over_items(partial_sums: Array) -> Array:
    if partial_sums.size < _MANY_VALUES:
        return partial_sums.sum(axis=(0, 1))
    return bridge.sum_partials(jax.lax.collapse(partial_sums, 0, 2))


def _widths(per_point: PerPoint, hidden: Hidden) -> list[int]:
    return [per_point.shape[-1], *(len(bias) for _, bias in hidden)]


def _or_empty(last_kernel: Array | None, width: int) -> Array:
    return jnp.zeros((width, 0), jnp.float32) if last_kernel is None else last_kernel


def _packed(widths: list[int], hidden: Hidden) -> tuple[Array, Array, Array]:
    """Packs the hidden layers into three arrays, so that one compiled kernel serves any depth."""
    kernels = _stacked([kernel for kernel, _ in hidden], max(widths), max(widths))
    biases = _stacked([bias[None] for _, bias in hidden], 1, max(widths))
    return jnp.array(widths, jnp.int32), kernels, biases


def _stacked(matrices: list[Array], rows: int, columns: int) -> Array:
    stack = jnp.zeros((len(matrices), rows, row_length(columns)), jnp.float32)
    for depth, matrix in enumerate(matrices):
        stack = stack.at[depth, : matrix.shape[0], : matrix.shape[1]].set(matrix)
    return stack


def _spaced(matrix: Array) -> Array:
    """Pads a matrix's rows to the stride of `row_length`."""
    return _stacked([matrix], *matrix.shape)[0]


def _shared(*arrays: Array) -> list[Array]:
    """Adds batch axes of length 1, so that every item of the kernel reads the same arrays."""
    return [array[None, None] for array in arrays]


def _scratch(widths: list[int]) -> list[bridge.Output]:
    activations = len(widths), _BLOCK_ROWS, row_length(max(widths))
    return [((3, _BLOCK_ROWS), jnp.int32), (activations, jnp.float32)]
