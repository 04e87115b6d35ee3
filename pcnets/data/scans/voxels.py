"""Grids over a cloud. Nothing here depends on the order of its points."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Float32, Int

# Keep the faces of voxels off the round numbers where points lie, and rounding would decide.
_OFFSETS = np.sqrt([2, 3, 5]) % 1
_LOWEST_IGNORED = 2  # Points in each column of the grid, which may be echoes from under the ground.


def thinned(
    points: Float[np.ndarray, "n 3"], size: float, tie_breakers: Sequence[np.ndarray] = ()
) -> tuple[Int[np.ndarray, " voxels"], Int[np.ndarray, " n"]]:
    """Returns the point nearest to the middle of each voxel, and each point's voxel."""
    keys, distances, count = np.zeros(len(points), np.int64), np.zeros(len(points)), 1
    for axis, offset in enumerate(_OFFSETS):
        within, cells = np.modf(points[:, axis] / size + offset)
        cells, within = cells - (within < 0), within % 1
        distances += (within - 0.5) ** 2
        cells -= cells.min()
        if count * (cells.max() + 1) > 2**62:  # Strays make the grid too large to number.
            keys, cells = _ranks(keys), _ranks(cells)
            count = int(keys.max()) + 1
        span = int(cells.max()) + 1
        keys, count = keys * span + cells.astype(np.int64), count * span

    owners = _ranks(keys)
    least = np.full(owners.max() + 1, np.inf)
    np.minimum.at(least, owners, distances)
    nearest = np.flatnonzero(distances == least[owners])
    kept = np.empty(len(least), np.int64)
    kept[owners[nearest]] = nearest

    tied = nearest[np.bincount(owners[nearest])[owners[nearest]] > 1]
    tied = tied[np.lexsort(np.column_stack([each[tied] for each in (*tie_breakers, points)]).T)]
    voxels, firsts = np.unique(owners[tied], return_index=True)
    kept[voxels] = tied[firsts]
    return kept, owners


def column_keys(points: Float[np.ndarray, "n 3"], size: float) -> Int[np.ndarray, " n"]:
    """Returns the column of a grid that each point is in, as `(x << 32) + y`."""
    x, y = np.floor(points[:, :2] / size + _OFFSETS[:2]).clip(-(2**30), 2**30).astype(np.int64).T
    return (x << 32) + y


def heights(points: Float[np.ndarray, "n 3"], size: float) -> Float32[np.ndarray, " n"]:
    """Returns each point's height above the lowest ground in the nine grid columns around it."""
    keys = column_keys(points, size)
    columns, owners, counts = np.unique(keys, return_inverse=True, return_counts=True)
    left, grounds = points[:, 2].copy(), np.full(len(columns), np.inf)
    for ignored in range(_LOWEST_IGNORED + 1):
        lowest = np.full(len(columns), np.inf)
        np.minimum.at(lowest, owners, left)
        grounds = np.where((counts > 10 * ignored) & (lowest < np.inf), lowest, grounds)
        is_lowest = left == lowest[owners]
        # Many points at one height are a floor, and no echo.
        left[is_lowest & (np.bincount(owners, is_lowest) == 1)[owners]] = np.inf

    around = grounds.copy()
    for step in ((dx << 32) + dy for dx in (-1, 0, 1) for dy in (-1, 0, 1)):
        places = columns.searchsorted(columns + step).clip(max=len(columns) - 1)
        around = np.where(
            columns[places] == columns + step, np.minimum(around, grounds[places]), around
        )
    return (points[:, 2] - around[owners]).astype(np.float32)


def _ranks(values: np.ndarray) -> Int[np.ndarray, " n"]:
    return np.unique(values, return_inverse=True)[1]
