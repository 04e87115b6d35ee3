"""Sorting by several keys on the CPU, where a radix sort is many times faster than XLA's."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Int32, UInt32

from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.arrays import clear
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned

COUNTERS = (4, 256), jnp.uint32  # The scratch space of `sort_by_key`.


def order_by(keys: UInt32[Array, "b keys n"]) -> Int[Array, "b n"]:
    """The CPU form of `ops.sorting._order_by`."""
    indices = (keys.shape[-1:], jnp.int32)
    return bridge.run(_radix_sort, [keys], [indices, indices, COUNTERS])[0]


@compiled
def _radix_sort(
    keys: UInt32[np.ndarray, "keys n"],
    order: Int32[np.ndarray, " n"],
    spare: Int32[np.ndarray, " n"],
    starts: UInt32[np.ndarray, "4 256"],
) -> None:
    for index in range(len(order)):
        order[index] = index
    for position in range(len(keys) - 1, -1, -1):
        sort_by_key(keys[position], order, spare, starts)


@compiled
def sort_by_key(key: np.ndarray, order: np.ndarray, spare: np.ndarray, starts: np.ndarray) -> None:
    """Sorts `order`, a permutation of the indices of `key`, stably and in place."""
    clear(starts)
    for index in range(len(key)):
        for byte in range(4):
            starts[byte, key[index] >> 8 * byte & 255] += 1
    for byte in range(4):
        total = 0
        for digit in range(256):
            starts[byte, digit], total = total, total + starts[byte, digit]
    for byte in range(0, 4, 2):
        _sort_by_byte(order, spare, key, starts, byte)
        _sort_by_byte(spare, order, key, starts, byte + 1)


@compiled
def _sort_by_byte(
    source: np.ndarray, target: np.ndarray, key: np.ndarray, starts: np.ndarray, byte: int
) -> None:
    """Runs one pass of the radix sort, which orders `source` into `target` by one byte of `key`."""
    for slot in range(len(source)):
        index = source[slot]
        digit = key[unsigned(index)] >> 8 * byte & 255
        start = starts[byte, digit]
        target[start], starts[byte, digit] = index, start + 1
