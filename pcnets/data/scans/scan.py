"""One scan in the form that training and prediction share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float32, Float64, Int, Int32, Int64

from pcnets.data.batches import UNLABELLED, Batch
from pcnets.data.scans import cells, labels, measurements, neighborhoods, variants, voxels
from pcnets.data.scans.context import Context
from pcnets.data.scans.measurements import Measurements
from pcnets.data.settings import ScanSettings
from pcnets.io import Cloud
from pcnets.ops.cpu.availability import has_kernels

# In units of the first radius.
FARTHEST = 4096  # From a crop's middle. A stray beyond would cost the rest their precision.

# Of a voxel. Coordinates are rounded to it, so that ties fall alike wherever a scan lies.
_FINEST = np.pi / 4096
MOST_DEVIATIONS = 10
MEDIAN_STRIDE = 8  # A crop's middle is the median of one in so many of its voxels.
_MANY_CELLS = 256  # Fewer would not repay the compilation of a kernel.
_NEIGHBORS, _SAMPLED_CELLS, _SAMPLED_POINTS = 16, 8, 32


class Tile(NamedTuple):
    """A cell of a scan with the voxels around it.

    Attributes:
        rows: The voxels.
        weights: Each voxel's weight in a blend: 1 in the cell, falling to 0 at the tile's edge.
        is_own: Which voxels are the cell's own.
    """

    rows: Int[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]
    is_own: Bool[np.ndarray, " n"]


class Scan(NamedTuple):
    """A point for each voxel, z up and near the origin, in the order of their cells.

    Attributes:
        points: The coordinates.
        normals: The normals if they are a feature, and else an array without columns.
        features: The other features as the file has them, then the context.
        boxes: The bounding box of each cell. A cell fills at most half a crop.
        owners: The voxel of each of the file's points, or -1 if it is not finite or is flagged as
            noise.
        ids: The label ids that occur.
        truth: For each of the file's points, the place of its label in `ids`, or `UNLABELLED`.
        labels: The same for each voxel.
        counts: How many voxels of each cell have each id.
    """

    points: Float64[np.ndarray, "m 3"]
    normals: Float32[np.ndarray, "m 3"]
    features: Float32[np.ndarray, "m c"]
    boxes: Float64[np.ndarray, "cells 2 3"]
    owners: Int32[np.ndarray, " n"]
    ids: Int64[np.ndarray, " ids"]
    truth: Int32[np.ndarray, " n"]
    labels: Int32[np.ndarray, " m"]
    counts: Int32[np.ndarray, "cells ids"]

    def crop(self, chosen: Int[np.ndarray, " n"], settings: ScanSettings) -> Batch:
        """Returns some voxels as a cloud without a batch axis, in units of the first radius."""
        points, values = self.points[chosen], self.features[chosen]
        points = ((points - np.median(points[::MEDIAN_STRIDE], axis=0)) / settings.radius).clip(
            -FARTHEST, FARTHEST
        )
        measured = values[:, : len(settings.feature_means or ())]
        scaled = (measured - (settings.feature_means or 0)) / (settings.feature_scales or 1)
        measured[:] = np.nan_to_num(scaled).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return Batch(
            points.astype(np.float32),
            np.ones(len(chosen), bool),
            self.labels[chosen],
            self.normals[chosen] if self.normals.shape[1] else None,
            values,
        )

    def tiles(self, size: int, is_wanted: Bool[np.ndarray, " m"] | None = None) -> Iterator[Tile]:
        """Yields each cell that has a wanted voxel with the voxels around it, `size` at most."""
        bounds, around = cells.starts(len(self.points), len(self.boxes)), cells.around
        if len(self.boxes) > _MANY_CELLS and has_kernels():
            from pcnets.data.scans.crop_kernel import around
        for box, start, end in zip(self.boxes, bounds, bounds[1:], strict=False):
            if is_wanted is not None and not is_wanted[start:end].any():
                continue
            chosen, distances = around(self.points, self.boxes, box, size)
            if np.count_nonzero((chosen >= start) & (chosen < end)) < end - start:
                chosen, distances = np.arange(start, end), np.zeros(end - start)  # Crowded out.
            weights = (1 - np.sqrt(distances / (distances.max() or 1))) ** 2
            yield Tile(chosen, weights, (chosen >= start) & (chosen < end))

    def spacing(self) -> float:
        """Returns the distance between the file's points as if on a grid, or 0 for too few."""
        density = np.count_nonzero(self.owners >= 0) / len(self.points)
        return spacing_of(neighbor_distance(self.points, len(self.boxes)), density)


def preprocess(
    cloud: Cloud, settings: ScanSettings, *, labelled: bool, variant: variants.Variant | None = None
) -> tuple[Scan, list[str]]:
    """Converts a cloud to a scan, or to a random variant of it for training.

    Returns:
        The scan, and the features that the cloud lacks.
    """
    used, points = measurements.usable_points(cloud, settings)
    normals, values, missing = measurements.measured_features(cloud, used, settings)
    ids, truth = np.empty(0, np.int64), np.full(len(used), UNLABELLED, np.int32)
    if labelled:
        found = labels.read(cloud, settings)
        labels.check_words(found, settings)
        ids, truth[found.known] = np.unique(found.ids[found.known], return_inverse=True)
    measured = Measurements(points, normals, values, truth[used])
    if variant:
        return _voxelized(*variants.varied(measured, ids, settings, variant), settings), missing
    scan, owners = _voxelized(measured, ids, settings), np.full(len(used), -1, np.int32)
    owners[used] = scan.owners
    return scan._replace(owners=owners, truth=truth), missing


def _voxelized(measured: Measurements, ids: np.ndarray, settings: ScanSettings) -> Scan:
    """Thins points to voxels, drops noise, adds the context, and cuts the voxels into cells."""
    assert settings.voxel_size and settings.num_points
    step = _FINEST * settings.voxel_size
    points, (_, normals, values, truth) = np.round(measured.points / step) * step, measured
    kept, owners = voxels.thinned(points, settings.voxel_size, [truth, normals, values])
    context = Context(points[kept], settings)
    if context.is_noise.any():  # A point that is noise gets the label of the nearest voxel.
        owners = neighborhoods.nearest_kept(points[kept], ~context.is_noise)[owners]
        kept = kept[~context.is_noise]

    count = 1 if len(kept) <= settings.num_points else -(-len(kept) // (settings.num_points // 2))
    order, boxes = cells.partition(points[kept], count)
    kept, places = kept[order], np.empty(len(kept), np.int32)
    places[order] = np.arange(len(kept))
    values = np.column_stack([values[kept], context.features(settings.context)[order]])
    by_cell = np.split(truth[kept] + 1, cells.starts(len(kept), count)[1:-1])
    counts = np.array([np.bincount(each, minlength=len(ids) + 1)[1:] for each in by_cell], np.int32)
    normals = normals[kept].astype(np.float32)
    return Scan(
        points[kept], normals, values, boxes, places[owners], ids, truth, truth[kept], counts
    )


def spacing_of(voxel_neighbor_distance: float, points_per_voxel: float) -> float:
    return voxel_neighbor_distance * np.sqrt(np.pi / _NEIGHBORS / points_per_voxel)


def neighbor_distance(points: Float[np.ndarray, "n 3"], num_cells: int) -> float:
    """Returns the typical distance to the 16th neighbor, for points ordered by their cells."""
    if len(points) <= _NEIGHBORS:
        return 0.0
    bounds, found = cells.starts(len(points), num_cells), []
    for cell in np.unique(np.linspace(0, num_cells - 1, _SAMPLED_CELLS).astype(int)):
        own = points[bounds[cell] : bounds[cell + 1]]
        for query in own[:: len(own) // _SAMPLED_POINTS | 1]:
            distances = np.einsum("nd,nd->n", own - query, own - query)
            rank = min(_NEIGHBORS, len(own) - 1)
            found.append(np.partition(distances, rank)[rank])
    return float(np.sqrt(np.median(found)))
