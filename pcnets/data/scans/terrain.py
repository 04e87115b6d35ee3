"""The ground and the top of a scan, on a grid of columns, as seen from near and from far."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, Float32

from pcnets.data.scans import voxels

# In columns. Each opening takes off what is narrower, from a car to a factory.
OPENINGS = 1, 3, 9, 27, 81, 243
TOP_WINDOWS = 1, 9

_TILE = 1024  # Columns along a side of one raster, so that memory follows the area that is covered.
_CELLS_FOR_A_COLUMN, _SMALL_RASTER = 256, 1 << 14
_FIRST_WITHOUT_PITS = 9  # Narrower openings keep pits, since ground under trees looks like them.


class Columns:
    """The occupied columns of a grid, and the column of each point."""

    def __init__(self, points: Float[np.ndarray, "n 3"], size: float) -> None:
        self._heights = points[:, 2]
        keys, self.of_point = np.unique(voxels.column_keys(points, size), return_inverse=True)
        self._x = (keys + (1 << 31)) >> 32
        self._y = keys - (self._x << 32)

    def ground(
        self, is_supported: Bool[np.ndarray, " n"]
    ) -> Float32[np.ndarray, "columns openings"]:
        """Returns the morphological openings of the lowest supported points. NaN is unknown."""
        from scipy import ndimage

        def openings(lowest: np.ndarray, is_occupied: np.ndarray, stride: int) -> list[np.ndarray]:
            # On a slope the third lowest of nine is below the middle one, and only a pit is raised.
            third = ndimage.rank_filter(lowest, 2, 3, mode="constant", cval=np.inf)
            without_pits = np.where(np.isfinite(third), np.maximum(lowest, third), lowest)
            surfaces = []
            for window in OPENINGS:
                source = lowest if window < _FIRST_WITHOUT_PITS else without_pits
                eroded = ndimage.minimum_filter(source, window // stride | 1, mode="nearest")
                # A window over a lake or beyond the edge might hold nothing but a roof.
                eroded[~(is_occupied & np.isfinite(eroded))] = -np.inf
                surfaces.append(
                    ndimage.maximum_filter(eroded, window // stride | 1, mode="nearest")
                )
            return surfaces

        ground = self._filtered(self._lowest(self._heights, is_supported), openings, OPENINGS[-1])
        ground[~np.isfinite(ground)] = np.nan
        for narrower in reversed(range(len(OPENINGS) - 1)):
            unknown = np.isnan(ground[:, narrower])
            ground[unknown, narrower] = ground[unknown, narrower + 1]
        return ground

    def top(self, is_used: Bool[np.ndarray, " n"]) -> Float32[np.ndarray, "columns windows"]:
        """Returns the highest point in each of the `TOP_WINDOWS` around each column."""
        from scipy import ndimage

        def lowest_in_windows(depths: np.ndarray, _: np.ndarray, stride: int) -> list[np.ndarray]:
            return [
                ndimage.minimum_filter(depths, size // stride | 1, mode="nearest")
                for size in TOP_WINDOWS
            ]

        depths = self._lowest(-self._heights, is_used)
        return -self._filtered(depths, lowest_in_windows, TOP_WINDOWS[-1])

    def _lowest(self, values: np.ndarray, chosen: Bool[np.ndarray, " n"]) -> np.ndarray:
        lowest = np.full(len(self._x), np.inf)
        np.minimum.at(lowest, self.of_point[chosen], values[chosen])
        return lowest

    def _filtered(self, values: np.ndarray, filters: Callable[..., list], reach: int) -> np.ndarray:
        """Filters a raster of each occupied tile with its margin, where empty cells are inf."""
        x, y, results = self._x - self._x[0], self._y - self._y.min(), np.empty(0)
        for tile in np.unique((x // _TILE << 32) + y // _TILE):
            left, bottom = (tile >> 32) * _TILE, (tile & 0xFFFFFFFF) * _TILE
            near = np.arange(*x.searchsorted([left - reach, left + _TILE + reach]))
            near = near[(y[near] >= bottom - reach) & (y[near] < bottom + _TILE + reach)]
            cells = np.array([x[near] - x[near].min(), y[near] - y[near].min()])
            # A nearly empty raster is made coarser, so that its cost follows its columns.
            allowed = max(_CELLS_FOR_A_COLUMN * len(near), _SMALL_RASTER)
            stride = math.ceil(math.sqrt((cells.max(axis=1) + 1).prod() / allowed))
            cells //= stride
            raster = np.full(cells.max(axis=1) + 1, np.inf)
            is_occupied = np.zeros(raster.shape, bool)
            np.minimum.at(raster, tuple(cells), values[near])
            is_occupied[*cells] = True
            is_own = (x[near] // _TILE == left // _TILE) & (y[near] // _TILE == bottom // _TILE)
            found = np.column_stack(
                [each[*cells[:, is_own]] for each in filters(raster, is_occupied, stride)]
            )
            if not results.size:
                results = np.empty((len(values), found.shape[1]))
            results[near[is_own]] = found
        return results
