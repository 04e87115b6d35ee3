"""Varies a training scan as other surveys differ from it, before its context is computed."""

import numpy as np

from pcnets.data.batches import UNLABELLED
from pcnets.data.scans.measurements import Measurements
from pcnets.data.settings import ScanSettings

_SPARSEST = 1 / 16
_MOST_NOISE = 0.03  # As a share of the points.
# In voxels.
_ROUGHEST, _NOISE_RANGE, _WAVELENGTHS = 0.15, 150, (200, 800)


def varied(scan: Measurements, settings: ScanSettings, variant: int) -> Measurements:
    """Returns a scan with fewer points, hillier ground, rougher heights and unlabelled noise."""
    count, voxel = len(scan.points), settings.voxel_size or 0
    rng = np.random.default_rng([variant, count])
    share = max(_SPARSEST ** rng.random() ** 2, (settings.num_points or 0) / count)
    # In the order of the coordinates, so that the order of the file does not matter.
    order = np.lexsort(scan.points.T)
    chosen = order[rng.random(count) < share]
    noise = rng.choice(order, int(len(chosen) * _MOST_NOISE * rng.random() ** 3))
    points, normals, values, truth = (each[np.concatenate([chosen, noise])] for each in scan)

    if settings.orientation != "any":
        for _ in range(2):
            heading, phase = rng.uniform(0, 2 * np.pi, 2)
            scale = rng.uniform(*_WAVELENGTHS) * voxel / (2 * np.pi)
            along = points[:, :2] @ [np.cos(heading), np.sin(heading)]
            points[:, 2] += (
                rng.uniform(0, settings.slope or 0) * scale * np.sin(along / scale + phase)
            )
    points[:, 2] += rng.normal(0, _ROUGHEST * voxel * rng.random() ** 2, len(points))
    points[len(chosen) :, 2] += _NOISE_RANGE * voxel * rng.uniform(-1, 1, len(noise))
    truth[len(chosen) :] = UNLABELLED
    return Measurements(points, normals, values, truth)
