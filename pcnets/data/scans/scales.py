"""Chooses the voxel size, the first radius and the crop size from a few training files."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from pcnets._base.errors import UsageError
from pcnets.data.scans import cells, voxels
from pcnets.data.scans.scan import neighbor_distance, spacing_of
from pcnets.data.settings import ScanSettings

_SAMPLE_POINTS = 200_000
_ROUND_NUMBERS = 8, 6, 5, 4, 3, 2.5, 2, 1.5, 1.2, 1

_LEAST_RECALL = 0.975  # Of each class's points on average, if every voxel were labelled rightly.
_MOST_KEPT = 0.75  # With more voxels to a point than this, smaller ones gain nothing.
_ENOUGH_KEPT = 0.5
_STEEPEST = 0.5
_LEAST_LANDSCAPE = 150  # In voxels. In a narrower scan, furniture would pass for hills.
_SMALLEST_CROP, LARGEST_CROP = 256, 4096


class Sample(NamedTuple):
    """The middle of a file, and how many times as many points the whole has."""

    points: Float[np.ndarray, "n 3"]
    labels: Int[np.ndarray, " n"]
    known: Bool[np.ndarray, " n"]
    times: float


def sample(points: np.ndarray, labels: np.ndarray, known: np.ndarray) -> Sample:
    points = points - np.median(points, axis=0)
    near = cells.lowest(np.einsum("nd,nd->n", points, points), _SAMPLE_POINTS)
    return Sample(points[near], labels[near], known[near], len(near) / np.count_nonzero(near))


def derive(samples: Sequence[Sample], settings: ScanSettings) -> dict[str, float]:
    """Returns values for `voxel_size`, `radius`, `spacing`, `num_points` and `slope`."""
    voxel_size = settings.voxel_size or _voxel_size(samples)
    radii, spacings, sizes = [], [], []
    for points, _, _, times in samples:
        kept = points[voxels.thinned(points, voxel_size)[0]]
        count = -(-len(kept) // LARGEST_CROP)
        radii.append(neighbor_distance(kept[cells.partition(kept, count)[0]], count))
        spacings.append(spacing_of(radii[-1], len(points) / len(kept)))
        sizes.append(len(kept) * times)
    slope = (
        {"slope": float(f"{max(_slope(each, voxel_size) for each in samples):.2f}")}
        if settings.variants
        else {}
    )
    return slope | {
        "voxel_size": voxel_size,
        "radius": float(f"{np.median(radii) or 2 * voxel_size:.2g}"),
        "spacing": float(f"{np.median(spacings) or voxel_size:.2g}"),
        "num_points": int(np.clip(2 ** np.ceil(np.log2(max(sizes))), _SMALLEST_CROP, LARGEST_CROP)),
    }


def _slope(sample: Sample, voxel_size: float) -> float:
    """Returns how steep the ground is, from the low points of a coarse grid's columns."""
    points = sample.points
    extent = np.ptp(np.quantile(points[:, :2], [0.05, 0.95], axis=0), axis=0)
    if extent.min() < _LEAST_LANDSCAPE * voxel_size:
        return 0.0
    size = extent.max() / 4
    keys = voxels.column_keys(points, size)
    columns = (points[keys == key] for key in np.unique(keys)[:100])
    lows = [each[each[:, 2].argsort()[len(each) // 50]] for each in columns if len(each) >= 100]
    if len(lows) < 6:
        return 0.0
    steps = np.array([a - b for a, b in itertools.combinations(lows, 2)])
    slopes = np.abs(steps[:, 2]) / np.hypot(*steps[:, :2].T).clip(size / 2)
    # On a plane, half of all directions are within 45 degrees of the steepest.
    return min(float(np.median(slopes) * np.sqrt(2)), _STEEPEST)


def _voxel_size(samples: Sequence[Sample]) -> float:
    """Returns a round size that blurs the labels little, and leaves a typical file a crop."""
    extent = np.median(
        [np.ptp(np.quantile(each.points, [0.05, 0.95], axis=0), axis=0).max() for each in samples]
    )
    if not extent:
        raise UsageError("nearly all the points of the training files lie in one place")
    powers = np.floor(np.log10(extent)) - np.arange(6)
    sizes = [float(f"{number}e{power:.0f}") for power in powers for number in _ROUND_NUMBERS]
    # The first that is fine enough, by halving, since finer ones are so too.
    place = bisect.bisect_left(
        sizes, True, hi=len(sizes) - 1, key=lambda size: _is_fine(samples, size)
    )
    largest = sizes[place]
    # A network tells small things apart far better at a finer size, if it has the points for it.
    while place + 1 < len(sizes) and sizes[place + 1] >= largest / 3:
        if _share_kept(samples, sizes[place]) >= _ENOUGH_KEPT:
            break
        place += 1
    return sizes[place]


def _share_kept(samples: Sequence[Sample], size: float) -> float:
    """Returns the voxels for each distinct point of a typical file."""
    counts = [
        [len(voxels.thinned(each.points, s)[0]) for s in (size, size / 100)] for each in samples
    ]
    return float(np.median([kept / distinct for kept, distinct in counts]))


def _is_fine(samples: Sequence[Sample], size: float) -> bool:
    labels, right, counts = [], [], []
    for each in samples:
        kept, owners = voxels.thinned(each.points, size, [each.labels])
        labels.append(each.labels[each.known])
        right.append((each.labels[kept[owners]] == each.labels)[each.known])
        counts.append(len(kept) * each.times)
    classes = np.unique(np.concatenate(labels), return_inverse=True)[1]
    recalls = np.bincount(classes, np.concatenate(right)) / np.bincount(classes)
    is_sharp = not len(recalls) or recalls.mean() >= _LEAST_RECALL
    return bool(
        (is_sharp and np.median(counts) >= LARGEST_CROP) or _share_kept(samples, size) >= _MOST_KEPT
    )
