"""The usable points of a file in metres, with their features and labels, before any thinning."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Float64, Int32

from pcnets._base.errors import UsageError
from pcnets.data.coordinates import finite_rows, to_z_up
from pcnets.data.scans import features, labels, units
from pcnets.data.settings import ScanSettings
from pcnets.io import Cloud


class Measurements(NamedTuple):
    """Points with z up, near the origin.

    Attributes:
        normals: The normals if they are a feature, and else an array without columns.
        values: The other features as the file has them, or NaN where it has none.
        truth: The place of each point's label among the file's ids, or `UNLABELLED`.
    """

    points: Float64[np.ndarray, "n 3"]
    normals: Float32[np.ndarray, "n 3"]
    values: Float32[np.ndarray, "n c"]
    truth: Int32[np.ndarray, " n"]


def usable_points(
    cloud: Cloud, settings: ScanSettings
) -> tuple[Bool[np.ndarray, " n"], Float64[np.ndarray, "m 3"]]:
    """Marks the points that are finite and not flagged as noise, and returns their coordinates."""
    if cloud.points.shape[1] != 3:
        raise UsageError(f"a scan needs 3 coordinates, got {cloud.points.shape[1]}")
    finite = finite_rows(cloud)
    used = finite & ~labels.flagged_noise(cloud, settings)
    used = used if used.any() else finite
    points = cloud.points[used]
    if settings.unit:
        points = units.in_metres(points, units.units_of(cloud, settings.unit))
    points = to_z_up(points, settings.up_axis)
    points -= _origin(points) if settings.drop_noise else np.median(points, axis=0)
    return used, points


def measured_features(
    cloud: Cloud, used: Bool[np.ndarray, " n"], settings: ScanSettings
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Returns the normals and the other features of the used points, and the features they lack."""
    chosen, count = settings.features or (), np.count_nonzero(used)
    found = {name: features.required(cloud, name, used) for name in chosen}
    missing = [name for name, values in found.items() if values is None]
    filled = {
        name: np.full((count, features.width(name)), np.nan, np.float32)
        if values is None
        else values
        for name, values in found.items()
    }
    normals = values = np.empty((count, 0), np.float32)
    values = np.hstack([values, *(filled.pop(name) for name in features.scalars(list(found)))])
    if filled:
        normals = to_z_up(np.nan_to_num(filled.popitem()[1]), settings.up_axis)
    return normals, values, missing


def _origin(points: Float64[np.ndarray, "n 3"]) -> Float64[np.ndarray, " 3"]:
    """Returns the westernmost point. Unlike the median, it stays when a scan gains noise."""
    west = points[points[:, 0] == points[:, 0].min()]
    return west[np.lexsort([-west[:, 2], west[:, 1]])[0]].copy()
