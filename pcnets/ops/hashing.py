"""A cheap hash, for where a full random number generator would cost more than the work it feeds."""

import jax.numpy as jnp
from jaxtyping import Array, UInt32


def hashed(values: UInt32[Array, "*batch #count"], count: int) -> UInt32[Array, "*batch count"]:
    """Hashes each value together with its index on the last axis, by MurmurHash3's finaliser."""
    mixed = values + jnp.arange(count, dtype=jnp.uint32) * jnp.uint32(0x9E3779B9)
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        mixed = (mixed ^ mixed >> shift) * jnp.uint32(multiplier)
    return mixed ^ mixed >> 16
