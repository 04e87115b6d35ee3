"""Triangulates polygons and strips. trimesh's fans would reach outside a concave polygon."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64, Int
from numpy.typing import ArrayLike

from pcnets._base.errors import UsageError


def triangles(
    vertices: Float64[np.ndarray, "n 3"], polygons: Sequence[Sequence[int]] | np.ndarray
) -> Int[np.ndarray, "faces 3"]:
    """Returns triangles that cover the polygons and keep their winding."""
    is_table = isinstance(polygons, np.ndarray)
    sizes = set(polygons.shape[1:]) if is_table else set(map(len, polygons))
    if min(sizes, default=3) < 3:
        raise UsageError("has a face with fewer than three corners")
    if sizes <= {3}:
        return _indices(polygons).reshape(-1, 3)
    vertices = np.pad(vertices, [(0, 0), (0, 3 - vertices.shape[1])])
    return np.vstack([_clip_ears(vertices, _indices(polygon)) for polygon in polygons])


def strip_triangles(corners: Sequence[int] | np.ndarray) -> Int[np.ndarray, "faces 3"]:
    """Returns the triangles of a strip, in which -1 begins a new strip."""
    strip = _indices(corners)
    faces = np.column_stack([strip[:-2], strip[1:-1], strip[2:]])
    index = np.arange(len(faces))
    start = np.maximum.accumulate(np.where(faces[:, 0] == -1, index + 1, 0))
    is_reversed = (index - start) % 2 == 1
    faces[is_reversed] = faces[is_reversed][:, [1, 0, 2]]
    # A repeated corner joins two strips, and makes no face.
    return faces[((faces != -1) & (faces != np.roll(faces, 1, axis=1))).all(axis=1)]


def any_beyond_triangles(polygons: Sequence[Sequence[int]] | np.ndarray) -> bool:
    """Returns whether any polygon has more than three corners."""
    if isinstance(polygons, np.ndarray):
        return polygons.shape[-1] > 3
    return max(map(len, polygons), default=0) > 3


def check_corners(corners: Int[np.ndarray, "*corners"], count: int) -> None:
    """Refuses faces that refer to a vertex which does not exist."""
    if not 0 <= corners.min() <= corners.max() < count:
        raise UsageError(f"has a face whose corner is none of its {count:,} vertices")


def _indices(corners: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(corners, np.int64)
    except OverflowError, ValueError:
        raise UsageError("has a face whose corner is no index of a vertex") from None


def _clip_ears(vertices: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    import mapbox_earcut

    if len(polygon) == 3:
        return polygon[None]
    check_corners(polygon, len(vertices))
    corners = np.nan_to_num(vertices[polygon] - vertices[polygon[0]])
    normal = np.cross(corners[:-1], corners[1:]).sum(axis=0)
    flat = np.ascontiguousarray(np.delete(corners, np.abs(normal).argmax(), axis=1))
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    return polygon[np.sort(ears, axis=1)]  # Corners in the polygon's own order keep its winding.
