"""Calls a Numba kernel from JAX, once for each item of a batch, on all of XLA's threads."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

from pcnets.ops import sharding
from pcnets.ops.clouds import pad_to
from pcnets.ops.cpu.runtime import registry

type Output = tuple[tuple[int, ...], DTypeLike]

# A kernel's items are what threads share, so small batches are cut into about this many. The
# number is fixed, not the thread count, so that sums add up in the same order on every machine.
_ITEMS = 16


def run(
    kernel: Callable[..., None],
    inputs: Sequence[Array],
    outputs: Sequence[Output],
    *,
    batch_rank: int = 1,
) -> Sequence[Array]:
    """Calls `kernel(*inputs, *outputs)` for each item. The call has no derivative.

    Args:
        kernel: Sees one item's arrays, and must fill its outputs. Nothing checks its bounds.
        inputs: Arrays whose first `batch_rank` axes broadcast against each other.
        outputs: One item's shape and dtype for each result, and for any scratch space.
        batch_rank: The number of batch axes. The first is the one that devices share.
    """
    target = registry.target_name(
        kernel,
        tuple((np.dtype(array.dtype), array.ndim - batch_rank) for array in inputs),
        tuple((np.dtype(dtype), len(shape)) for shape, dtype in outputs),
    )

    def call(*arrays: Array) -> Sequence[Array]:
        batch = jnp.broadcast_shapes(*(array.shape[:batch_rank] for array in arrays))
        results = [jax.ShapeDtypeStruct((*batch, *shape), dtype) for shape, dtype in outputs]
        ffi_call = jax.ffi.ffi_call(target, results, vmap_method="expand_dims")
        return sharding.varying_like(arrays, ffi_call(*arrays))

    return sharding.on_each_device(call, [jax.lax.stop_gradient(array) for array in inputs])


def sum_partials(partial_sums: Array) -> Array:
    """Sums over the first axis. XLA's own reduction is very slow for a few large terms."""
    devices = math.gcd(sharding.device_count(), len(partial_sums))
    by_device = partial_sums.reshape(devices, -1, *partial_sums.shape[1:])
    return functools.reduce(jnp.add, jnp.unstack(by_device, axis=1)).sum(axis=0)


def sum_cloud_parts(partial_sums: Array) -> Array:
    """Sums over each cloud's parts, and keeps that axis with a length of 1."""
    return functools.reduce(jnp.add, jnp.split(partial_sums, partial_sums.shape[1], axis=1))


def split_rows(array: Array) -> Array:
    """Cuts (batch, rows, ...) into (batch, parts, rows, ...), so one cloud feeds all threads."""
    batch, rows, *rest = array.shape
    parts = max(1, min(_ITEMS // max(batch, 1), rows // _ITEMS))
    rows_per_part = -(-rows // parts)
    return pad_to(array, 1, parts * rows_per_part).reshape(batch, parts, rows_per_part, *rest)


def join_rows(array: Array, rows: int) -> Array:
    """Undoes `split_rows`."""
    batch, parts, rows_per_part, *rest = array.shape
    return array.reshape(batch, parts * rows_per_part, *rest)[:, :rows]
