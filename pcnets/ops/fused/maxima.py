"""The maximum of each channel over a group of rows."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pcnets.ops.clouds import gather
from pcnets.ops.cpu.mlp import maxima as cpu
from pcnets.ops.dispatch import by_platform, differentiated_as
from pcnets.ops.sharding import with_automatic_axes


@functools.partial(jax.jit, static_argnames="train")
def neighbor_maximum(
    values: Float[Array, "b n c"],
    indices: Int[Array, "b m k"],
    valid: Bool[Array, "b m k"],
    *,
    train: bool = False,
) -> Float[Array, "b m c"]:
    """Max-pools the rows of `values` that each group lists. An empty group gives zeros.

    With `train` the gradient is faster on a CPU, but there is no other derivative.
    """
    indices = jnp.clip(indices, 0, values.shape[1] - 1).astype(jnp.int32)
    fused = cpu.maximum if train else differentiated_as(_neighbor_maximum, cpu.maximum)
    pool = functools.partial(by_platform, _neighbor_maximum, fused)
    return with_automatic_axes(pool, values, jnp.where(valid, indices, -1))


def _neighbor_maximum(values: Array, indices: Array) -> Array:
    """Finds the point that holds each maximum, so that its gradient is one small scatter."""
    listed = jnp.maximum(indices, 0)
    slots = _best_slots(gather(jax.lax.stop_gradient(values), listed), indices >= 0)
    maxima = jnp.take_along_axis(values, jnp.take_along_axis(listed, slots, axis=2), axis=1)
    return jnp.where((indices >= 0).any(axis=2, keepdims=True), maxima, 0)


@jax.custom_jvp
def slot_maximum(x: Float[Array, "b m k c"], valid: Bool[Array, "b m k"]) -> Float[Array, "b m c"]:
    """Max-pools the valid slots of each group. An empty group gives zeros."""
    maxima = x.max(axis=2, where=valid[..., None], initial=-jnp.inf)
    return jnp.where(valid.any(axis=2, keepdims=True), maxima, 0)


@slot_maximum.defjvp
def _by_selection(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Differentiates by masking, whose gradient XLA can fuse. A gather's is a slow scatter."""
    x, valid = primals
    is_best = jnp.arange(x.shape[2])[:, None] == _best_slots(x, valid)[:, :, None]
    return slot_maximum(x, valid), tangents[0].sum(axis=2, where=is_best & valid[..., None])


def _best_slots(x: Float[Array, "b m k c"], valid: Bool[Array, "b m k"]) -> Int[Array, "b m c"]:
    return jnp.where(valid[..., None], x, -jnp.inf).argmax(axis=2)
