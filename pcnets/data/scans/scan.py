"""One scan in the form that training and prediction share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float32, Float64, Int, Int32, Int64

from pcnets._base.errors import UsageError
from pcnets.data.batches import UNLABELLED, Batch
from pcnets.data.coordinates import finite_rows, to_z_up
from pcnets.data.scans import cells, features, voxels
from pcnets.data.settings import ScanSettings
from pcnets.io import Cloud

# In units of the first radius.
_GROUND_CELL, _HEIGHT_SCALE = 8, 4
_FARTHEST = 4096  # From a crop's middle. A stray beyond would cost the rest their precision.

# Of a voxel. Coordinates are rounded to it, so that ties fall alike wherever a scan lies.
_FINEST = np.pi / 4096
_MOST_DEVIATIONS = 10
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
    """A point for each voxel, z up and about the median, in the order of their cells.

    Attributes:
        points: Coordinates in the file's units.
        normals: The normals if they are a feature, and else an array without columns.
        features: The other features as the file has them, then the height above the ground.
        boxes: The bounding box of each cell. A cell fills at most half a crop.
        owners: The voxel of each of the file's points, or -1 if it is not finite.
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
        points = ((points - np.median(points[::8], axis=0)) / settings.radius).clip(
            -_FARTHEST, _FARTHEST
        )
        scaled = (values[:, :-1] - (settings.feature_means or 0)) / (settings.feature_scales or 1)
        values[:, :-1] = np.nan_to_num(scaled).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return Batch(
            points.astype(np.float32),
            np.ones(len(chosen), bool),
            self.labels[chosen],
            self.normals[chosen] if self.normals.shape[1] else None,
            values,
        )

    def tiles(self, size: int) -> Iterator[Tile]:
        """Yields each cell with the voxels around it, up to `size` in all."""
        bounds = cells.starts(len(self.points), len(self.boxes))
        for box, start, end in zip(self.boxes, bounds, bounds[1:], strict=False):
            chosen, distances = cells.around(self.points, self.boxes, box, size)
            if np.count_nonzero((chosen >= start) & (chosen < end)) < end - start:
                chosen, distances = np.arange(start, end), np.zeros(end - start)  # Crowded out.
            weights = (1 - np.sqrt(distances / (distances.max() or 1))) ** 2
            yield Tile(chosen, weights, (chosen >= start) & (chosen < end))

    def spacing(self) -> float:
        """Returns the distance between the file's points as if on a grid, or 0 for too few."""
        density = np.count_nonzero(self.owners >= 0) / len(self.points)
        return spacing_of(neighbor_distance(self.points, len(self.boxes)), density)


def preprocess(cloud: Cloud, settings: ScanSettings, *, labelled: bool) -> Scan:
    """Thins a cloud to voxels, computes their features, and cuts them into cells."""
    assert settings.voxel_size and settings.radius and settings.num_points
    assert settings.features is not None
    finite, points = upright(cloud, settings)
    step = _FINEST * settings.voxel_size
    points = np.round(points / step) * step
    scalars = [features.feature(cloud, name) for name in features.scalars(settings.features)]
    values = np.hstack([np.empty((len(finite), 0), np.float32), *scalars])[finite]
    normals = values[:, :0]
    if features.has_normals(settings.features):
        normals = features.feature(cloud, features.NORMALS)[finite]
        normals = to_z_up(np.nan_to_num(normals), settings.up_axis)
    ids, truth = np.empty(0, np.int64), np.full(len(finite), UNLABELLED, np.int32)
    if labelled:
        given, known = cloud.label_ids(settings.label_field)
        ids, truth[known] = np.unique(given[known], return_inverse=True)

    kept, owners = voxels.thinned(points, settings.voxel_size, [truth[finite], normals, values])
    count = 1 if len(kept) <= settings.num_points else -(-len(kept) // (settings.num_points // 2))
    order, boxes = cells.partition(points[kept], count)
    kept, places = kept[order], np.empty(len(kept), np.int32)
    places[order] = np.arange(len(kept))
    all_owners = np.full(len(finite), -1, np.int32)
    all_owners[finite] = places[owners]

    points, labels = points[kept], truth[finite][kept]
    heights = voxels.heights(points, _GROUND_CELL * settings.radius)
    heights = np.arcsinh(heights / np.float32(_HEIGHT_SCALE * settings.radius)).clip(-5, 5)
    values = np.column_stack([values[kept], heights * (settings.orientation != "any")])
    by_cell = np.split(labels + 1, cells.starts(len(kept), count)[1:-1])
    counts = np.array([np.bincount(each, minlength=len(ids) + 1)[1:] for each in by_cell], np.int32)
    normals = normals[kept].astype(np.float32)
    return Scan(points, normals, values, boxes, all_owners, ids, truth, labels, counts)


def upright(cloud: Cloud, settings: ScanSettings) -> tuple[np.ndarray, Float64[np.ndarray, "n 3"]]:
    """Returns which points are finite, and those points with z up and about their median."""
    if cloud.points.shape[1] != 3:
        raise UsageError(f"a scan needs 3 coordinates, got {cloud.points.shape[1]}")
    finite = finite_rows(cloud)
    points = to_z_up(cloud.points[finite], settings.up_axis)
    points -= np.median(points, axis=0)
    return finite, points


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
