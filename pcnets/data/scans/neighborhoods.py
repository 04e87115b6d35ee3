"""The shape of each point's nearest neighbours: a surface, a line, a volume, or empty space."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float32, Int

_NEIGHBORS, _GAP_RANK = 12, 4  # The point itself is the first.
_AT_ONCE = 1 << 14  # Their offsets fit in a processor's cache.


class Neighborhoods(NamedTuple):
    """Statistics of each point's twelve nearest points.

    Attributes:
        gaps: The distance to its fourth neighbour.
        deviations: The standard deviations along the principal axes, smallest first.
        tilts: The |z| of the shortest axis, which is a surface's normal, and of the longest.
    """

    gaps: Float32[np.ndarray, " n"]
    deviations: Float32[np.ndarray, "n 3"]
    tilts: Float32[np.ndarray, "n 2"]


def measure(points: Float[np.ndarray, "n 3"]) -> Neighborhoods:
    """Finds and describes the neighbourhood of each point."""
    from scipy.spatial import KDTree  # Only scans need it, and it takes a moment to import.

    tree, count = (
        KDTree(points, balanced_tree=False, compact_nodes=False),
        min(_NEIGHBORS, len(points)),
    )
    columns, parts = points.T.copy(), []
    for start in range(0, len(points), _AT_ONCE):
        own = slice(start, start + _AT_ONCE)
        found = tree.query(points[own], count, workers=-1)
        distances, nearest = (np.reshape(each, (-1, count)) for each in found)
        offsets = np.array([axis[nearest.T] - axis[own] for axis in columns], np.float32)
        gaps = distances[:, min(_GAP_RANK, count - 1)].astype(np.float32)
        parts.append((gaps, *_principal_axes(offsets - offsets.mean(axis=1, keepdims=True))))
    return Neighborhoods(*map(np.concatenate, zip(*parts, strict=True)))


def _principal_axes(offsets: Float32[np.ndarray, "3 k n"]) -> tuple[np.ndarray, np.ndarray]:
    """Returns `deviations` and `tilts` in closed form, far quicker than `np.linalg.eigh`."""
    unit = np.abs(offsets).max(axis=(0, 1)).clip(1e-30)  # Or products could overflow.
    x, y, z = offsets / unit
    xx, yy, zz, xy, xz, yz = (
        np.einsum("kn,kn->n", a, b).astype(np.float64) / len(x)
        for a, b in ((x, x), (y, y), (z, z), (x, y), (x, z), (y, z))
    )
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6).clip(1e-30)
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = np.arccos(np.clip(determinant / (2 * spread**3), -1, 1)) / 3
    high, low = (mean + 2 * spread * np.cos(angle + turn) for turn in (0, 2 * np.pi / 3))
    middle = 3 * mean - high - low

    def tilt(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        # An eigenvector's squared z is its minor in x and y over the gaps to the other values.
        minor, gaps = (xx - own) * (yy - own) - xy * xy, (other - own) * (middle - own)
        return np.sqrt(np.clip(minor / (gaps + 1e-7), 0, 1))

    deviations = np.sqrt(np.column_stack([low, middle, high]).clip(0)) * unit[:, None]
    tilts = np.column_stack([tilt(low, high), tilt(high, low)])
    return deviations.astype(np.float32), tilts.astype(np.float32)


def nearest_kept(
    points: Float[np.ndarray, "n 3"], kept: Bool[np.ndarray, " n"]
) -> Int[np.ndarray, " n"]:
    """Returns each point's place among those that are kept, or that of the nearest of them."""
    from scipy.spatial import KDTree

    places = kept.cumsum() - 1
    places[~kept] = KDTree(points[kept], balanced_tree=False).query(points[~kept])[1]
    return places
