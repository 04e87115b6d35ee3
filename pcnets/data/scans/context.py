"""What lies around each voxel, far beyond a crop: terrain, shapes at three scales, and noise."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Float32

from pcnets.data.scans import neighborhoods, terrain, voxels
from pcnets.data.settings import ScanSettings

# In voxels.
_COLUMN, _DENSITY_COLUMN, _HEIGHT_UNIT, _COARSER_SHAPES = 4, 16, 0.6, (3, 9)
_DEEPEST_BELOW_GROUND = 8
# In first radii.
_LOCAL_GROUND_CELL, _LOCAL_HEIGHT_UNIT = 8, 4
# A voxel's gap to its neighbours, over the usual gap around it. Within the first it is part of a
# surface, and beyond the second it is isolated. The third is over the usual gap of the whole scan.
_SUPPORTED, _ISOLATED, _STRAY = 2.5, 8, 40
_BURST = 12  # Fewer deep voxels than this in a column are noise, however close together.
_FLAT = 0.1  # The thickness over the width of a surface, however sparse it is.

WIDTHS = {
    "height": 1,
    "terrain": len(terrain.OPENINGS) + len(terrain.TOP_WINDOWS),
    "shape": 1 + 5 * (1 + len(_COARSER_SHAPES)),
}


class Context:
    """The surroundings of a scan's voxels. Each part is computed when it is first needed."""

    def __init__(self, points: Float[np.ndarray, "m 3"], settings: ScanSettings) -> None:
        self._points, self._settings = points, settings
        self._voxel, self._is_upright = settings.voxel_size or 0, settings.orientation != "any"

    @functools.cached_property
    def is_noise(self) -> Bool[np.ndarray, " m"]:
        """Marks isolated voxels and those deep under the ground, if noise is dropped."""
        if not self._settings.drop_noise:
            return np.zeros(len(self._points), bool)
        return self._is_isolated | self._is_sunken if self._is_upright else self._is_isolated

    def features(self, names: Sequence[str]) -> Float32[np.ndarray, "kept c"]:
        """Returns the named features of the voxels that are not noise, all of about unit size."""
        known = {"height": self._height, "terrain": self._terrain, "shape": self._shape}
        columns = [np.empty((np.count_nonzero(~self.is_noise), 0)), *(known[n]() for n in names)]
        return np.column_stack([each.astype(np.float32, copy=False) for each in columns])

    def _height(self) -> np.ndarray:
        radius = self._settings.radius or 0
        heights = voxels.heights(self._points[~self.is_noise], _LOCAL_GROUND_CELL * radius)
        scaled = np.arcsinh(heights / np.float32(_LOCAL_HEIGHT_UNIT * radius)).clip(-5, 5)
        return scaled * self._is_upright

    def _terrain(self) -> np.ndarray:
        kept = ~self.is_noise
        z, columns = self._points[kept, 2:], self._columns.of_point[kept]
        heights = np.hstack([z - self._ground[columns], self._columns.top(kept)[columns] - z])
        heights = np.nan_to_num((heights / (_HEIGHT_UNIT * self._voxel)).astype(np.float32))
        return np.arcsinh(heights).clip(-8, 8) / 2 * self._is_upright

    def _shape(self) -> np.ndarray:
        points, kept = self._points[~self.is_noise], ~self.is_noise
        finest = neighborhoods.Neighborhoods(*(each[kept] for each in self._neighborhoods))
        columns = [np.log(finest.gaps[:, None] / self._voxel + 0.1), self._described(finest, 1)]
        owners = np.arange(len(points))
        for scale in _COARSER_SHAPES:
            chosen, of_finer = voxels.thinned(points, scale * self._voxel)
            points, owners = points[chosen], of_finer[owners]
            columns.append(self._described(neighborhoods.measure(points), scale)[owners])
        return np.hstack(columns).clip(-5, 5)

    def _described(self, found: neighborhoods.Neighborhoods, scale: float) -> np.ndarray:
        """Returns five columns: thickness, roundness, width over length, and the two tilts."""
        low, middle, high = (found.deviations / np.float32(scale * self._voxel)).T + np.float32(
            0.01
        )
        shape = np.log(low) / 1.5 + 1.5, 4 * low / high - 1, 4 * middle / high - 3
        return np.column_stack([*shape, (2 * found.tilts - 1) * self._is_upright])

    @functools.cached_property
    def _neighborhoods(self) -> neighborhoods.Neighborhoods:
        return neighborhoods.measure(self._points)

    @functools.cached_property
    def _sparseness(self) -> Float[np.ndarray, " m"]:
        """Each voxel's gap over the usual one in its part of the map, where density may differ."""
        gaps = np.maximum(self._neighborhoods.gaps, self._voxel, dtype=np.float64)
        keys = voxels.column_keys(self._points, _DENSITY_COLUMN * self._voxel)
        columns = np.unique(keys, return_inverse=True)[1]
        # A mean of densities, which noise hardly moves.
        density = np.bincount(columns, gaps**-2) / np.bincount(columns)
        return gaps * np.sqrt(density)[columns]

    @functools.cached_property
    def _is_supported(self) -> Bool[np.ndarray, " m"]:
        low, middle, _ = self._neighborhoods.deviations.T
        return ((self._sparseness < _SUPPORTED) | (low < _FLAT * middle)) & ~self._is_isolated

    @functools.cached_property
    def _is_isolated(self) -> Bool[np.ndarray, " m"]:
        gaps = self._neighborhoods.gaps
        return (self._sparseness > _ISOLATED) | (gaps > _STRAY * max(np.median(gaps), self._voxel))

    @functools.cached_property
    def _columns(self) -> terrain.Columns:
        return terrain.Columns(self._points, _COLUMN * self._voxel)

    @functools.cached_property
    def _is_sunken(self) -> Bool[np.ndarray, " m"]:
        """Marks the voxels that lie deep in a narrow pit, but for those of a shaft or a trunk."""
        columns = self._columns.of_point
        ground = self._first_ground[columns, terrain.OPENINGS.index(27)]
        is_deep = self._points[:, 2] < ground - _DEEPEST_BELOW_GROUND * self._voxel
        is_many = np.bincount(columns, is_deep & self._is_supported) >= _BURST
        return is_deep & ~(self._is_supported & is_many[columns])

    @functools.cached_property
    def _first_ground(self) -> Float[np.ndarray, "columns openings"]:
        return self._columns.ground(self._is_supported)

    @functools.cached_property
    def _ground(self) -> Float[np.ndarray, "columns openings"]:
        if not (self._is_supported & self.is_noise).any():
            return self._first_ground
        return self._columns.ground(self._is_supported & ~self.is_noise)


def open_surfaces(
    features: Float[np.ndarray, "m c"], names: Sequence[str]
) -> tuple[Bool[np.ndarray, " m"], Bool[np.ndarray, " m"]]:
    """Marks flat voxels with nothing above or below them: those on the ground, and the raised."""
    if not {"terrain", "shape"} <= set(names):
        return np.zeros(len(features), bool), np.zeros(len(features), bool)
    widths = [WIDTHS[name] for name in names]
    parts = dict(
        zip(names, np.split(features[:, -sum(widths) :], np.cumsum(widths)[:-1], 1), strict=True)
    )
    heights = np.sinh(2 * parts["terrain"]) * _HEIGHT_UNIT  # In voxels again.
    _, _, roundness, _, normal, *_ = parts["shape"].T
    column_height = heights[:, 0] + heights[:, len(terrain.OPENINGS)]
    is_open = (column_height < _COLUMN) & (roundness < -0.6) & (normal > 0.5)
    above_ground = heights[:, terrain.OPENINGS.index(27)]
    return is_open & (above_ground < 1), is_open & (above_ground > _DEEPEST_BELOW_GROUND)
