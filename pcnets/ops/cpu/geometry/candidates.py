"""The points that a search has found so far, as a row of keys and a row of tags."""

import jax.numpy as jnp
import numpy as np

from pcnets.ops.cpu.runtime.arrays import Matrix
from pcnets.ops.cpu.runtime.bridge import Output
from pcnets.ops.cpu.runtime.compiler import compiled, unsigned
from pcnets.ops.cpu.runtime.simd import LANES, Vector, count_lanes, load, splat, store

KEY, TAG = 0, 1
_OWN, _END = 0, 1  # The rows of `buckets`: each candidate's bucket, and where each bucket ends.
_SLACK = 8
_ONE_BUCKET = 3 * LANES  # Up to here, dealing out the candidates costs more than it saves.
_BUCKET = LANES // 2  # The mean size. Most buckets then fit in one vector.


def scratch(k: int) -> list[Output]:
    """Returns the shapes of `found`, `spare` and `buckets` in a search for `k` points."""
    shape = 2, most(k) + 2 * LANES  # One more leaf's points, and a vector to mark their end.
    return [(shape, jnp.float32), (shape, jnp.float32), (shape, jnp.int32)]


@compiled
def most(k: int) -> int:
    """Returns how many candidates may pile up before they are ranked."""
    return 2 * k + _SLACK


@compiled
def precede(keys: Vector, tags: Vector, key: np.float32, tag: np.float32) -> int:
    """Returns a bit mask of the lanes with a smaller key, or an equal key and a lower tag."""
    return (keys < splat(key)) | (keys == splat(key)) & (tags < splat(tag))


@compiled
def rank(found: Matrix, count: int, k: int, spare: Matrix, buckets: np.ndarray) -> None:
    """Puts the best `k` of `count` candidates first, in order.

    Each is placed without branching, by counting how many of its bucket come before it.
    """
    if count > _ONE_BUCKET:
        _deal(found, count, spare, buckets)
    else:
        buckets[_END, 0] = count
        for first in range(0, count, LANES):
            store(spare, KEY, first, load(found, KEY, first))
            store(spare, TAG, first, load(found, TAG, first))
    store(spare, KEY, count, splat(np.inf))
    start, bucket = 0, 0
    while start < min(k, count):
        end = buckets[_END, bucket]
        for slot in range(start, end):
            key, tag, place = spare[KEY, unsigned(slot)], spare[TAG, unsigned(slot)], start
            for first in range(start, end, LANES):  # What lies beyond the end has larger keys.
                keys, tags = load(spare, KEY, first), load(spare, TAG, first)
                place += count_lanes(precede(keys, tags, key, tag))
            found[KEY, unsigned(place)], found[TAG, unsigned(place)] = key, tag
        start, bucket = end, bucket + 1


@compiled
def _deal(found: Matrix, count: int, spare: Matrix, buckets: np.ndarray) -> None:
    """Copies the candidates to `spare`, in buckets that each hold an equal range of keys."""
    # The keys are not negative, so their bits have their order, and integers are quicker to reduce.
    bits = found[KEY].view(np.int32)
    least = greatest = bits[0]
    for slot in range(count):
        least, greatest = min(least, bits[slot]), max(greatest, bits[slot])
    low, last = np.float64(np.int32(least).view(np.float32)), count // _BUCKET
    extent = np.int32(greatest).view(np.float32) - low
    scale = last / extent if extent > 0 else 0.0
    for slot in range(count):
        buckets[_OWN, slot] = np.int32((found[KEY, slot] - low) * scale)

    for bucket in range(last + 1):
        buckets[_END, bucket] = 0
    for slot in range(count):
        buckets[_END, unsigned(buckets[_OWN, slot])] += 1
    total = 0
    for bucket in range(last + 1):
        buckets[_END, bucket], total = total, total + buckets[_END, bucket]
    for slot in range(count):
        bucket = unsigned(buckets[_OWN, slot])
        place = unsigned(buckets[_END, bucket])
        spare[KEY, place], spare[TAG, place] = found[KEY, slot], found[TAG, slot]
        buckets[_END, bucket] = place + 1
