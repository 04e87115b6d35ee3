"""Stable sorting by several keys, which are encoded as unsigned integers."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real, UInt32

from pcnets.ops.cpu.geometry import sorting as cpu
from pcnets.ops.dispatch import by_platform
from pcnets.ops.hashing import hashed


def by_coordinates(
    points: Float[Array, "b n d"], mask: Bool[Array, "b n"], features: Real[Array, "b n c"] | None
) -> Int[Array, "b n"]:
    """Returns the permutation that sorts by coordinates, then features, with padding last."""
    keys = [ascending_keys(jnp.where(mask[..., None], points, jnp.inf))]
    if features is not None:
        keys.append(_row_key(features)[..., None])
    return order_by(jnp.concatenate(keys, axis=-1))


def order_by(keys: UInt32[Array, "b n keys"]) -> Int[Array, "b n"]:
    """Returns the permutation that sorts by each key in order. Ties go to the lowest index."""
    return by_platform(_order_by, cpu.order_by, keys.swapaxes(1, 2))


def _order_by(keys: UInt32[Array, "b keys n"]) -> Int[Array, "b n"]:
    return jnp.lexsort(keys.swapaxes(0, 1)[::-1]).astype(jnp.int32)


def ascending_keys(values: Float[Array, "*batch c"]) -> UInt32[Array, "*batch keys"]:
    """Encodes floats as integers of the same order: one for a float32, two for a float64."""
    if values.dtype == jnp.float64:
        rest = values - values.astype(jnp.float32)
        pairs = jnp.stack([values, jnp.nan_to_num(rest)], axis=-1)
        values = pairs.reshape(*values.shape[:-1], 2 * values.shape[-1])
    bits = _bits(values)
    return jnp.where(bits >> 31 == 1, ~bits, bits | jnp.uint32(1 << 31))


def _row_key(rows: Real[Array, "*batch c"]) -> UInt32[Array, "*batch"]:
    """Hashes each row, so that one key breaks ties between rows of any width."""
    return hashed(_bits(rows), rows.shape[-1]).sum(axis=-1, dtype=jnp.uint32)


def _bits(values: Real[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Returns the bits of each value as a float32, with the same bits for 0 and -0."""
    bits = jax.lax.bitcast_convert_type(values.astype(jnp.float32), jnp.uint32)
    return jnp.where(values == 0, 0, bits)
