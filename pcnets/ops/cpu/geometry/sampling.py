"""Farthest point sampling on the CPU."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int, Int32

from pcnets.ops.clouds import pad_to
from pcnets.ops.cpu.geometry import box_tree
from pcnets.ops.cpu.geometry.distances import by_axis, squared_distances
from pcnets.ops.cpu.geometry.priorities import TAKEN
from pcnets.ops.cpu.runtime import bridge
from pcnets.ops.cpu.runtime.arrays import Matrix
from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.simd import (
    LANES,
    first_lane,
    largest,
    load,
    smallest,
    splat,
    store,
    where,
)

# Below either size, measuring to every point is quicker than building and walking a tree.
_TREE_POINTS, _TREE_SAMPLES = 1 << 12, 1 << 8


def sample_farthest(
    points: Float[Array, "b n d"],
    priorities: Float[Array, "b n"],
    start: Int[Array, " b"],
    *,
    num_samples: int,
) -> tuple[Int[Array, "b m"], Float[Array, "b n"]]:
    """The CPU form of `ops.sampling._sample_farthest`."""
    if points.shape[1] > _TREE_POINTS and num_samples > _TREE_SAMPLES:
        return _sample_with_tree(points, priorities, start, num_samples)
    coordinates, count = by_axis(points, priorities >= 0), points.shape[1]
    length = coordinates.shape[-1]
    priorities = pad_to(priorities, 1, length, TAKEN)
    samples, priorities = bridge.run(
        _sample_farthest,
        [coordinates, priorities[:, None], start[:, None]],
        [((num_samples,), jnp.int32), ((1, length), jnp.float32)],
    )
    return samples, priorities[:, 0, :count]


def _sample_with_tree(
    points: Array, priorities: Array, start: Array, num_samples: int
) -> tuple[Array, Array]:
    tree = box_tree.build(points, priorities >= 0)
    nodes = tree.children.shape[1]
    samples, final, *_ = bridge.run(
        _sample_in_tree,
        [*tree, jnp.where(priorities[..., None] >= 0, points, jnp.nan), priorities, start[:, None]],
        [
            ((num_samples,), jnp.int32),
            (priorities.shape[1:], jnp.float32),
            ((1, tree.points.shape[2]), jnp.float32),
            ((2, nodes), jnp.float32),
            ((nodes,), jnp.int32),
        ],
    )
    return samples, final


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


@compiled
def _sample_in_tree(
    points: Matrix,
    low: Matrix,
    high: Matrix,
    children: Int32[np.ndarray, " nodes"],
    given: Float32[np.ndarray, "n d"],
    initial: Float32[np.ndarray, " n"],
    start: Int32[np.ndarray, " 1"],
    samples: Int32[np.ndarray, " m"],
    final: Float32[np.ndarray, " n"],
    priorities: Float32[np.ndarray, "1 padded"],
    farthest: Float32[np.ndarray, "2 nodes"],
    reached: Int32[np.ndarray, " nodes"],
) -> None:
    """Samples with a tree whose nodes hold the priority and tag of their farthest point.

    A new sample cannot lower any priority in a box that is farther away than that, and skips it.
    """
    tag_row, leaves, root = len(high), points.shape[1] // LANES, len(children) - LANES

    def update_node(node: int) -> None:
        first = children[node]
        if node < leaves:
            values, tags = load(priorities, 0, first), load(points, tag_row, first)
        else:
            values, tags = load(farthest, 0, first), load(farthest, 1, first)
        highest = largest(values)
        farthest[0, node] = highest
        farthest[1, node] = smallest(where(values == splat(highest), tags, splat(np.inf)))

    for place in range(points.shape[1]):
        priorities[0, place] = (
            initial[_index(points[tag_row, place])] if place < len(given) else TAKEN
        )
    for node in range(len(children)):
        farthest[0, node], farthest[1, node] = TAKEN, np.inf
        if low[tag_row, node] < np.inf:
            update_node(node)

    chosen = start[0]
    for slot in range(len(samples)):
        samples[slot] = chosen
        center, tag = given[chosen], splat(chosen + box_tree.TAG_OFFSET)
        reached[0], done, count = root, 0, 1
        while done < count:
            node, done = reached[done], done + 1
            first = int(children[node])
            if node < leaves:
                distances = squared_distances(points, first, center)
                priority = load(priorities, 0, first)
                priority = where(distances < priority, distances, priority)
                is_chosen = load(points, tag_row, first) == tag
                store(priorities, 0, first, where(is_chosen, splat(TAKEN), priority))
                continue
            lanes = box_tree.squared_box_distances(low, high, first, center) < load(
                farthest, 0, first
            )
            lanes |= load(farthest, 1, first) == tag
            while lanes:
                reached[count] = first + first_lane(lanes)
                count, lanes = count + 1, lanes & lanes - 1
        for place in range(count - 1, -1, -1):
            update_node(reached[place])
        chosen = _index(farthest[1, root])
    for place in range(len(given)):
        final[_index(points[tag_row, place])] = priorities[0, place]


@compiled
def _index(tag: float) -> np.int32:
    return np.int32(np.float32(tag).view(np.int32) - box_tree.TAG_OFFSET)
