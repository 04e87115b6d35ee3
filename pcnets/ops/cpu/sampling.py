"""Farthest point sampling on the CPU."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int, Int32

from pcnets.ops.clouds import padded
from pcnets.ops.cpu import bridge
from pcnets.ops.cpu.compiler import compiled
from pcnets.ops.cpu.distances import by_axis, squared_distances
from pcnets.ops.cpu.simd import LANES, first_lane, largest, load, splat, store, where

# Below every distance, and never raised again, since priorities only fall.
MASKED, TAKEN = -1.0, -2.0


def sample_farthest(
    points: Float[Array, "b n d"],
    priorities: Float[Array, "b n"],
    start: Int[Array, " b"],
    *,
    num_samples: int,
) -> tuple[Int[Array, "b m"], Float[Array, "b n"]]:
    """See `ops.sampling._sample_farthest`."""
    coordinates, count = by_axis(points, priorities >= 0), points.shape[1]
    length = coordinates.shape[-1]
    priorities = padded(priorities, 1, length, TAKEN)
    samples, priorities = bridge.run(
        _sample_farthest,
        [coordinates, priorities[:, None], start[:, None]],
        [((num_samples,), jnp.int32), ((1, length), jnp.float32)],
    )
    return samples, priorities[:, 0, :count]


@compiled
def _sample_farthest(
    coordinates: Float32[np.ndarray, "d n"],
    initial: Float32[np.ndarray, "1 n"],
    start: Int32[np.ndarray, " 1"],
    samples: Int32[np.ndarray, " m"],
    priorities: Float32[np.ndarray, "1 n"],
) -> None:
    count = coordinates.shape[1]
    for first in range(0, count, LANES):
        store(priorities, 0, first, load(initial, 0, first))
    chosen = start[0]
    for slot in range(len(samples)):
        samples[slot] = chosen
        priorities[0, chosen] = TAKEN
        center, highest = coordinates[:, chosen], splat(TAKEN)
        for first in range(0, count, LANES):
            distances = squared_distances(coordinates, first, center)
            priority = load(priorities, 0, first)
            priority = where(distances < priority, distances, priority)
            store(priorities, 0, first, priority)
            highest = where(priority > highest, priority, highest)
        highest = splat(largest(highest))
        for first in range(0, count, LANES):
            lanes = load(priorities, 0, first) == highest
            if lanes:
                chosen = first + first_lane(lanes)
                break
