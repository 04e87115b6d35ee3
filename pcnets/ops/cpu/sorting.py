"""Sorting by several keys on the CPU, where a radix sort is many times faster than XLA's."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Int32, UInt32

from pcnets.ops.cpu import bridge
from pcnets.ops.cpu.compiler import compiled


def order_by(keys: UInt32[Array, "b keys n"]) -> Int[Array, "b n"]:
    """See `ops.sorting.order_by`."""
    indices = (keys.shape[-1:], jnp.int32)
    return bridge.run(_radix_sort, [keys], [indices, indices, ((256,), jnp.int32)])[0]


@compiled
def _radix_sort(
    keys: UInt32[np.ndarray, "keys n"],
    order: Int32[np.ndarray, " n"],
    spare: Int32[np.ndarray, " n"],
    starts: Int32[np.ndarray, " 256"],
) -> None:
    for index in range(len(order)):
        order[index] = index
    for position in range(len(keys) - 1, -1, -1):
        key = keys[position]
        for shift in range(0, 32, 8):  # An even number of passes ends in the array it began with.
            for digit in range(256):
                starts[digit] = 0
            for index in range(len(key)):
                starts[key[index] >> shift & 255] += 1
            total = 0
            for digit in range(256):
                starts[digit], total = total, total + starts[digit]
            for index in order:
                digit = key[index] >> shift & 255
                spare[starts[digit]] = index
                starts[digit] += 1
            order, spare = spare, order
