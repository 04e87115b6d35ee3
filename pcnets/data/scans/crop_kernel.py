"""`Scans.draw` and `cells.around` as Numba kernels, which let other threads run meanwhile.

They do the same arithmetic in the same order, so that a run repeats with either form.
"""

import numpy as np
from jaxtyping import Float, Float32, Float64, Int, Int32

from pcnets.data.scans.scan import FARTHEST, MEDIAN_STRIDE, MOST_DEVIATIONS
from pcnets.ops.cpu.runtime.cache import on_host
from pcnets.ops.cpu.runtime.compiler import compiled

# The points, normals, features and labels of a scan or of a crop.
type Rows = tuple[Float[np.ndarray, "n 3"], np.ndarray, np.ndarray, Int32[np.ndarray, " n"]]

_unsigned = np.uint64  # An index of this type spares the check for a negative one.


@on_host
def draw(
    scan: Rows,
    boxes: Float64[np.ndarray, "cells 2 3"],
    outputs: Int32[np.ndarray, " ids+1"],
    weights: Float64[np.ndarray, " labels"],
    cell: int,
    chance: float,
    radius: float,
    standard: Float64[np.ndarray, "2 measured"],
    crop: Rows,
) -> int:
    """Writes the voxels nearest to one of a cell to the start of `crop`, and returns their number.

    Args:
        scan: The voxels.
        boxes: The bounds of its cells.
        outputs: The network's output for each of its labels.
        weights: How much the voxels of each output are favoured as the middle.
        cell: Where the middle lies.
        chance: A uniform random number, which chooses the middle.
        radius: The unit of the crop's coordinates.
        standard: The means and the scales of the first features.
        crop: One cloud of a batch.
    """
    points, normals, features, labels = scan
    start, end = _bounds(points, boxes, cell)
    middle = start + _choose(labels[start:end], outputs, weights, chance)
    rows, _ = _nearest(points, boxes, points[middle], points[middle], len(crop[0]))

    _write_points(points, rows, radius, crop[0])
    _copy_rows(normals, rows, crop[1])
    _copy_rows(features, rows, crop[2])
    for column in range(standard.shape[1]):
        mean, scale = standard[0, column], standard[1, column]
        for slot in range(len(rows)):
            value = (crop[2][slot, column] - mean) / scale
            crop[2][slot, column] = _clipped(value, MOST_DEVIATIONS) if value == value else 0
    for slot in range(len(rows)):
        crop[3][slot] = outputs[labels[rows[slot]]]
    return len(rows)


@on_host
def around(
    points: Float64[np.ndarray, "n 3"],
    boxes: Float64[np.ndarray, "cells 2 3"],
    box: Float64[np.ndarray, "2 3"],
    count: int,
) -> tuple[Int[np.ndarray, " count"], Float64[np.ndarray, " count"]]:
    """Returns what `cells.around` does."""
    rows, distances = _nearest(points, boxes, box[0], box[1], count)
    return rows.astype(np.int64), distances.copy()


@compiled
def _bounds(points: np.ndarray, boxes: np.ndarray, cell: int) -> tuple[int, int]:
    return cell * len(points) // len(boxes), (cell + 1) * len(points) // len(boxes)


@compiled
def _choose(labels: np.ndarray, outputs: np.ndarray, weights: np.ndarray, chance: float) -> int:
    """Returns the voxel at which the running sum of the weights passes `chance` of their total."""
    sums, total = np.empty(len(labels)), 0.0
    for slot in range(len(labels)):
        total += weights[outputs[labels[slot]]]
        sums[slot] = total
    passed = 0
    for slot in range(len(labels) - 1):
        passed += sums[slot] <= chance * total
    return passed


@compiled
def _nearest(
    points: np.ndarray, boxes: np.ndarray, low: np.ndarray, high: np.ndarray, count: int
) -> tuple[Int[np.ndarray, " count"], Float64[np.ndarray, " count"]]:
    """Returns the `count` points nearest to a box in their own order, with squared distances."""
    gaps = np.empty(len(boxes))
    for cell in range(len(boxes)):
        gaps[cell] = 0
        for axis in range(3):
            below, above = boxes[cell, 0, axis] - high[axis], low[axis] - boxes[cell, 1, axis]
            gaps[cell] += max(below, above, 0.0) ** 2

    # The nearest few cells bound how far any other can matter.
    few = min(count // (len(points) // len(boxes)) + 2, len(boxes))
    rows, distances = _within(points, boxes, gaps, _kth(gaps, few - 1), low, high, np.inf)
    count = min(count, len(rows))
    reach = _kth(distances, count - 1)
    rows, distances = _within(points, boxes, gaps, reach, low, high, reach)

    last, ties = _kth(distances, count - 1), count
    for slot in range(len(rows)):
        ties -= distances[slot] < last
    kept = 0
    for slot in range(len(rows)):
        distance = distances[slot]
        rows[kept], distances[kept] = rows[slot], distance
        kept += distance < last
        if distance == last and ties:
            kept, ties = kept + 1, ties - 1
    return rows[:kept], distances[:kept]


@compiled
def _within(
    points: np.ndarray,
    boxes: np.ndarray,
    gaps: np.ndarray,
    most_gap: float,
    low: np.ndarray,
    high: np.ndarray,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the points in `reach` of the cells up to `most_gap`, and their squared distances."""
    room = 0
    for cell in range(len(boxes)):
        room += (gaps[cell] <= most_gap) * (len(points) // len(boxes) + 1)
    rows, distances, count = np.empty(room, np.uint32), np.empty(room), 0
    west, south, bottom, east, north, top = low[0], low[1], low[2], high[0], high[1], high[2]
    for cell in range(len(boxes)):
        if gaps[cell] <= most_gap:
            start, end = _bounds(points, boxes, cell)
            for row in range(_unsigned(start), _unsigned(end)):
                x, y, z = points[row, 0], points[row, 1], points[row, 2]
                across, along = x - min(max(x, west), east), y - min(max(y, south), north)
                up = z - min(max(z, bottom), top)
                distance = across * across + along * along + up * up
                rows[_unsigned(count)], distances[_unsigned(count)] = row, distance
                count += distance <= reach  # A branch here would often be mispredicted.
    return rows[:count], distances[:count]


@compiled
def _kth(values: np.ndarray, rank: int) -> float:
    """Returns the value of this rank, by a quickselect whose loops do not branch."""
    spare, place = np.empty(len(values)), 0.5
    while True:
        place = (place + 0.618034) % 1  # The golden ratio keeps clear of any pattern in the values.
        pivot, below, equal = values[int(place * len(values))], 0, 0
        for slot in range(len(values)):
            below += values[slot] < pivot
            equal += values[slot] == pivot
        if below <= rank < below + equal:
            return pivot
        side, kept = 1.0, 0
        if rank >= below:
            side, rank = -1.0, rank - below - equal
        for slot in range(len(values)):
            spare[_unsigned(kept)] = value = values[slot]
            kept += side * value < side * pivot
        values = spare[:kept]


@compiled
def _write_points(
    points: np.ndarray, rows: np.ndarray, radius: float, crop: Float32[np.ndarray, "n 3"]
) -> None:
    sample = np.empty((len(rows) - 1) // MEDIAN_STRIDE + 1)
    for axis in range(3):
        for slot in range(len(sample)):
            sample[slot] = points[rows[slot * MEDIAN_STRIDE], axis]
        median = (_kth(sample, (len(sample) - 1) // 2) + _kth(sample, len(sample) // 2)) / 2
        for slot in range(len(rows)):
            crop[slot, axis] = _clipped((points[rows[slot], axis] - median) / radius, FARTHEST)


@compiled
def _copy_rows(source: np.ndarray, rows: np.ndarray, target: np.ndarray) -> None:
    """Copies a run of consecutive rows at a time, which is long enough to fill vectors."""
    width, start = source.shape[1], 0
    given, wanted = source.ravel(), target.ravel()
    for end in range(1, len(rows) + 1):
        if end == len(rows) or rows[end] != rows[end - 1] + 1:
            first, to = _unsigned(rows[start] * width), _unsigned(start * width)
            for offset in range(_unsigned((end - start) * width)):
                wanted[to + offset] = given[first + offset]
            start = end


@compiled
def _clipped(value: float, most: float) -> float:
    return min(max(value, -most), most)
