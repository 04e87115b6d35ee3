"""Varies a training scan as other surveys differ from it, before its context is computed."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from pcnets.data.batches import UNLABELLED
from pcnets.data.scans.measurements import Measurements
from pcnets.data.settings import ScanSettings

_SPARSEST = 1 / 16
_MOST_NOISE = 0.03  # As a share of the points.
_HALL_AREA = 0.15  # The share of the map that halls cover, on average.
# In voxels.
_ROUGHEST, _PASS_OFFSET, _NOISE_RANGE, _WAVELENGTHS = 0.15, 0.3, 150, (200, 800)
_HALL_SIDES, _HALL_HEIGHTS = (40, 400), (8, 60)


class Variant(NamedTuple):
    """One random variation.

    Attributes:
        number: Decides its random draws.
        ground_ids: The label ids of the ground, if the data also has roofs.
        roof_id: The label id of those roofs.
    """

    number: int
    ground_ids: tuple[int, ...] = ()
    roof_id: int = 0


def varied(
    scan: Measurements, ids: Int[np.ndarray, " ids"], settings: ScanSettings, variant: Variant
) -> tuple[Measurements, Int[np.ndarray, " more"]]:
    """Thins a scan, bends it into hills, and adds halls, roughness, a second pass and noise.

    Returns:
        The new scan, and the label ids that its `truth` indexes.
    """
    count, voxel = len(scan.points), settings.voxel_size or 0
    rng = np.random.default_rng([variant.number, count])
    share = max(_SPARSEST ** rng.random() ** 2, (settings.num_points or 0) / count)
    # In the order of the coordinates, so that the order of the file does not matter.
    chosen = np.lexsort(scan.points.T)[rng.random(count) < share]
    scan = Measurements(*(each[chosen] for each in scan))
    if variant.ground_ids:
        is_ground = np.append(np.isin(ids, variant.ground_ids), False)[scan.truth]
        scan, ids = (
            _with_halls(scan, is_ground, len(ids), voxel, rng),
            np.append(ids, variant.roof_id),
        )

    real = len(scan.points)
    noise = rng.choice(real, int(real * _MOST_NOISE * rng.random() ** 3))
    points, normals, values, truth = (np.concatenate([each, each[noise]]) for each in scan)
    for _ in range(2 if settings.orientation != "any" else 0):
        heading, phase = rng.uniform(0, 2 * np.pi, 2)
        scale = rng.uniform(*_WAVELENGTHS) * voxel / (2 * np.pi)
        along = points[:, :2] @ [np.cos(heading), np.sin(heading)]
        points[:, 2] += rng.uniform(0, settings.slope or 0) * scale * np.sin(along / scale + phase)
    points[:, 2] += rng.normal(0, _ROUGHEST * voxel * rng.random() ** 2, len(points))
    points[real:, 2] += _NOISE_RANGE * voxel * rng.uniform(-1, 1, len(noise))
    truth[real:] = UNLABELLED
    if rng.random() < settings.second_passes:
        points[rng.random(len(points)) < 0.5] += rng.normal(0, _PASS_OFFSET * voxel, 3)
        points[:, 2] += rng.normal(0, _PASS_OFFSET * voxel * rng.random(), len(points))
    return Measurements(points, normals, values, truth), ids


def _with_halls(
    scan: Measurements,
    is_ground: Bool[np.ndarray, " n"],
    roof: int,
    voxel: float,
    rng: np.random.Generator,
) -> Measurements:
    """Lifts rectangles of open ground as roofs, since few surveys have enough wide ones."""
    points, truth = scan.points.copy(), scan.truth.copy()
    extent = np.ptp(np.quantile(points[:, :2], [0.01, 0.99], axis=0), axis=0)
    widest = min(_HALL_SIDES[1] * voxel, 0.6 * extent.min())
    if widest < _HALL_SIDES[0] * voxel or not is_ground.any():
        return scan
    kept, is_free = np.ones(len(points), bool), np.ones(len(points), bool)
    ground = points[is_ground]
    typical_area = ((_HALL_SIDES[0] * voxel + widest) / 2) ** 2
    for _ in range(min(rng.poisson(_HALL_AREA * extent.prod() / typical_area), 30)):
        center, heading = rng.choice(ground), rng.uniform(0, np.pi)
        sides = rng.uniform(_HALL_SIDES[0] * voxel, widest, 2)
        axes = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
        offsets = np.abs((points[:, :2] - center[:2]) @ axes.T) / (sides / 2)
        inside = (offsets < 1).all(axis=1)
        top = inside & is_ground
        if not is_free[inside].all() or 2 * top.sum() <= inside.sum():
            continue
        ridge = rng.choice([0, rng.uniform(0, 0.15)]) * sides[0] * (1 - offsets[top, 0])
        eaves = np.quantile(points[top, 2], 0.9) + rng.uniform(*_HALL_HEIGHTS) * voxel
        points[top, 2], truth[top] = eaves + ridge + rng.normal(0, 0.06 * voxel, len(ridge)), roof
        kept &= top | ~inside
        is_free &= ~inside
    return Measurements(*(each[kept] for each in scan._replace(points=points, truth=truth)))
