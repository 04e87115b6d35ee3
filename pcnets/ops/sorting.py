"""Stable sorting by several keys, each of them turned into unsigned integers."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real, UInt32

from pcnets.ops.cpu.geometry import sorting as cpu
from pcnets.ops.dispatch import by_platform
from pcnets.ops.hashing import hashed


def by_coordinates(
    points: Float[Array, "b n d"], mask: Bool[Array, "b n"], features: Real[Array, "b n c"] | None
) -> Int[Array, "b n"]:
    """An order that forgets the one given: by coordinates, then by features, masked points last."""
    keys = [rising_key(jnp.where(mask[..., None], points, jnp.inf))]
    if features is not None:
        keys.append(_row_key(features)[..., None])
    return order_by(jnp.concatenate(keys, axis=-1))


def order_by(keys: UInt32[Array, "b n keys"]) -> Int[Array, "b n"]:
    """The permutation that sorts by the first key, then the second, and so on, then the index."""
    return by_platform(_order_by, cpu.order_by, keys.swapaxes(1, 2))


def _order_by(keys: UInt32[Array, "b keys n"]) -> Int[Array, "b n"]:
    return jnp.lexsort(keys.swapaxes(0, 1)[::-1]).astype(jnp.int32)


def rising_key(values: Float[Array, "*batch c"]) -> UInt32[Array, "*batch keys"]:
    """Keys that sort as the values do: one for each float32, and two for each float64."""
    if values.dtype == jnp.float64:
        rest = values - values.astype(jnp.float32)
        pairs = jnp.stack([values, jnp.nan_to_num(rest)], axis=-1)
        values = pairs.reshape(*values.shape[:-1], 2 * values.shape[-1])
    bits = _bits(values)
    return jnp.where(bits >> 31 == 1, ~bits, bits | jnp.uint32(1 << 31))


def _row_key(rows: Real[Array, "*batch c"]) -> UInt32[Array, "*batch"]:
    """A hash of each row, so that one key tells rows of any width apart."""
    return hashed(_bits(rows), rows.shape[-1]).sum(axis=-1, dtype=jnp.uint32)


def _bits(values: Real[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    bits = jax.lax.bitcast_convert_type(values.astype(jnp.float32), jnp.uint32)
    return jnp.where(values == 0, 0, bits)
