"""Kd-trees on the CPU: sort once along each axis, then keep every list sorted within each node."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int, Int32

from pcnets.ops import sorting
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned


def split_in_halves(
    points: Float[Array, "b n d"], noise: Float[Array, "#b n-1 d"], gamma: Float[Array, ""]
) -> tuple[Int[Array, "b n"], Int[Array, "b n-1"]]:
    """The CPU form of `ops.kdtree._split_in_halves`."""
    batch, count, axes = points.shape
    coordinates = points.swapaxes(1, 2)
    keys = sorting.ascending_keys(coordinates.reshape(batch * axes, count, 1))
    along_each_axis = sorting.order_by(keys).reshape(batch, axes, count)
    order, chosen, *_ = bridge.run(
        _split_in_halves,
        [coordinates, along_each_axis, noise, gamma[None, None]],
        [((count,), jnp.int32), ((count - 1,), jnp.int32), ((2, axes, count), jnp.int32)],
    )
    return order, chosen


@compiled
def _split_in_halves(
    coordinates: Float32[np.ndarray, "d n"],
    along_each_axis: Int32[np.ndarray, "d n"],
    noise: Float32[np.ndarray, "n-1 d"],
    gamma: Float32[np.ndarray, " 1"],
    order: Int32[np.ndarray, " n"],
    chosen: Int32[np.ndarray, " n-1"],
    spare: Int32[np.ndarray, "2 d n"],
) -> None:
    axes, count = coordinates.shape
    goes_right = order  # Scratch space, until the result is written.
    lists, size, buffer = along_each_axis, count, 0
    while size > 1:
        halved, half, first_node = spare[buffer], size // 2, count // size - 1
        _choose_axes(coordinates, lists, size, noise[first_node:], gamma[0], chosen[first_node:])
        for node in range(count // size):
            axis = unsigned(chosen[first_node + node])
            for slot in range(node * size, node * size + size):
                goes_right[unsigned(lists[axis, unsigned(slot)])] = slot & half != 0
        for axis in range(axes if size > 2 else 1):
            left, right = 0, half
            for slot in range(count):
                point = lists[axis, slot]
                side = goes_right[unsigned(point)]
                halved[axis, unsigned(right if side else left)] = point
                skip = half if (slot + 1) & (size - 1) == 0 else 0  # On to the next node.
                left, right = left + skip + 1 - side, right + skip + side
        lists, size, buffer = halved, half, 1 - buffer
    for slot in range(count):
        order[slot] = lists[0, slot]


@compiled
def _choose_axes(
    coordinates: np.ndarray,
    lists: np.ndarray,
    size: int,
    noise: np.ndarray,
    gamma: float,
    chosen: np.ndarray,
) -> None:
    """Writes the split axis of each node of one level to `chosen`."""

    def extent(axis: int, node: int) -> float:
        first, last = (
            lists[axis, unsigned(node * size)],
            lists[axis, unsigned(node * size + size - 1)],
        )
        return coordinates[axis, unsigned(last)] - coordinates[axis, unsigned(first)]

    for node in range(lists.shape[1] // size):
        total = np.float32(0)
        for axis in range(len(lists)):
            total += extent(axis, node)
        best, highest = 0, np.float32(-np.inf)
        for axis in range(len(lists)):
            score = gamma * extent(axis, node) + noise[node, axis] * total
            best += (axis - best) * (score > highest)  # A branch here would often be mispredicted.
            highest = max(highest, score)
        chosen[node] = best
