"""Cuts a cloud into compact cells of equally many points, and finds the points around a place."""

import numpy as np
from jaxtyping import Bool, Float, Int

type Box = Float[np.ndarray, "2 3"]  # The lowest corner and the highest.

_SAMPLES_FOR_AXIS = 256


def starts(points: int, cells: int) -> Int[np.ndarray, " cells+1"]:
    """Returns where each cell begins among the ordered points."""
    return np.arange(cells + 1) * points // cells


def partition(
    points: Float[np.ndarray, "n 3"], cells: int
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, "cells 2 3"]]:
    """Returns the order that puts each cell's points together, and the cells' boxes."""
    order, bounds = np.arange(len(points)), starts(len(points), cells)
    pending, boxes = [(0, cells)], np.empty((cells, 2, 3))
    while pending:
        first, end = pending.pop()
        members, middle = order[bounds[first] : bounds[end]], (first + end) // 2
        if end - first == 1:
            own = points[members].T.copy()
            boxes[first] = own.min(axis=1), own.max(axis=1)
            continue
        # By deciles, or one stray high point would have hills cut along their contours.
        low, high = np.quantile(
            points[members[:: len(members) // _SAMPLES_FOR_AXIS | 1]], [0.1, 0.9], axis=0
        )
        goes_left = lowest(points[members, np.argmax(high - low)], bounds[middle] - bounds[first])
        members[:] = np.concatenate([members[goes_left], members[~goes_left]])
        pending += [(first, middle), (middle, end)]
    return order, boxes


def around(
    points: Float[np.ndarray, "n 3"], boxes: Float[np.ndarray, "cells 2 3"], box: Box, count: int
) -> tuple[Int[np.ndarray, " count"], Float[np.ndarray, " count"]]:
    """Returns the `count` ordered points nearest to a box, and their squared distances to it."""
    bounds, gaps = starts(len(points), len(boxes)), _squared_gaps(boxes[:, 0], boxes[:, 1], box)

    def nearest(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        runs = [slice(bounds[cell], bounds[cell + 1]) for cell in np.flatnonzero(cells)]
        members = np.concatenate([np.arange(run.start, run.stop) for run in runs])
        distances = np.concatenate([_squared_gaps(points[run], points[run], box) for run in runs])
        chosen = lowest(distances, count)
        return members[chosen], distances[chosen]

    # The first few cells bound how far any other can matter.
    reach = nearest(lowest(gaps, 2 * count // bounds[1] + 1))[1].max()
    return nearest(gaps <= reach)


def lowest(values: Float[np.ndarray, " n"], count: int) -> Bool[np.ndarray, " n"]:
    """Marks the `count` lowest values. Ties go to the first, unlike in `np.argpartition`."""
    if count >= len(values):
        return np.ones(len(values), bool)
    last = np.partition(values, count - 1)[count - 1]
    chosen = values < last
    chosen[np.flatnonzero(values == last)[: count - np.count_nonzero(chosen)]] = True
    return chosen


def _squared_gaps(low: np.ndarray, high: np.ndarray, box: Box) -> np.ndarray:
    total = np.zeros(len(low))
    for axis, (least, greatest) in enumerate(box.T):
        total += np.maximum(np.maximum(least - high[:, axis], low[:, axis] - greatest), 0) ** 2
    return total
