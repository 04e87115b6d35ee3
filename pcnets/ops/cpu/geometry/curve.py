"""Sorts a cloud along a Z-order curve, on which points that are close tend to be close in space."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Int, Int32, UInt32

from pcnets.ops.cpu.geometry.sorting import COUNTERS, sort_by_key
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned
from pcnets.ops.cpu.runtime.simd import LANES

_AXES, _CELLS = 3, 1 << 10  # What one key has room for.
_LOW, _EXTENT = 0, 1


def curve_order(points: Float[Array, "b n d"], mask: Bool[Array, "b n"]) -> Int[Array, "b n"]:
    """Returns the permutation that sorts each cloud along the curve, with padding last.

    A cell with more than a vector of points gets a curve of its own, over those points' bounds. So
    the order is as good around a far stray as without it. Coincident points keep their order.
    """
    _, count, axes = points.shape
    indices = (count,), jnp.int32
    scratch = [
        ((count,), jnp.uint32),
        indices,
        indices,
        COUNTERS,
        ((count // LANES + 1, 2), jnp.int32),
        ((2, axes), jnp.float32),
    ]
    return bridge.run(_sort_along_curve, [points, mask], [indices, *scratch])[0]


@compiled
def _sort_along_curve(
    points: Float32[np.ndarray, "n d"],
    mask: Bool[np.ndarray, " n"],
    order: Int32[np.ndarray, " n"],
    keys: UInt32[np.ndarray, " n"],
    places: Int32[np.ndarray, " n"],
    spare: Int32[np.ndarray, " n"],
    counters: UInt32[np.ndarray, "4 256"],
    pending: Int32[np.ndarray, "cells 2"],
    box: Float32[np.ndarray, "2 d"],
) -> None:
    real, padding = 0, len(order)
    for index in range(len(order)):
        if mask[index]:
            order[real], real = index, real + 1
        else:
            order[padding - 1], padding = index, padding - 1

    pending[0, 0], pending[0, 1], waiting = 0, real, int(real > LANES)
    while waiting:
        waiting -= 1
        first, size = pending[waiting, 0], pending[waiting, 1]
        members = order[first : first + size]
        if not _write_keys(points, members, keys, box):
            continue
        for slot in range(size):
            places[slot] = slot
        sort_by_key(keys[:size], places[:size], spare[:size], counters)
        for slot in range(size):
            spare[slot] = members[unsigned(places[slot])]
        for slot in range(size):
            members[slot] = spare[slot]

        start = 0
        while start + LANES < size:
            key, end = keys[unsigned(places[start])], start + 1
            if keys[unsigned(places[start + LANES])] == key:
                while end < size and keys[unsigned(places[end])] == key:
                    end += 1
                pending[waiting, 0], pending[waiting, 1] = first + start, end - start
                waiting += 1
            start = end


@compiled
def _write_keys(points: np.ndarray, members: np.ndarray, keys: np.ndarray, box: np.ndarray) -> bool:
    """Writes each member's place on a curve through the widest axes, unless all coincide."""
    for axis in range(points.shape[1]):
        low = high = points[members[0], axis]
        for slot in range(len(members)):
            value = points[unsigned(members[slot]), axis]
            low, high = min(low, value), max(high, value)
        box[_LOW, axis], box[_EXTENT, axis] = low, high / 2 - low / 2  # Halved, not to overflow.
    reach = 2 * np.float64(box[_EXTENT, _widest(box)])
    if reach == 0:
        return False

    for slot in range(len(members)):
        keys[slot] = 0
    for _ in range(min(_AXES, points.shape[1])):
        axis = _widest(box)
        low, scale = np.float64(box[_LOW, axis]), (_CELLS - 1) / reach
        box[_EXTENT, axis] = -1
        for slot in range(len(members)):
            cell = int((points[unsigned(members[slot]), axis] - low) * scale)
            keys[slot] = keys[slot] << 1 | _spread(min(cell, _CELLS - 1))
    return True


@compiled
def _widest(box: np.ndarray) -> int:
    widest = 0
    for axis in range(box.shape[1]):
        if box[_EXTENT, axis] > box[_EXTENT, widest]:
            widest = axis
    return widest


@compiled
def _spread(cell: int) -> int:
    """Moves each of the lowest ten bits to three times its place."""
    for shift, kept in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
        cell = (cell | cell << shift) & kept
    return cell
