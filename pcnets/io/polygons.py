"""Cuts polygons into triangles. trimesh's fans would reach outside a concave one."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64, Int

from pcnets._base.errors import UsageError


def triangles(
    vertices: Float64[np.ndarray, "n 3"], polygons: Sequence[Sequence[int]] | np.ndarray
) -> Int[np.ndarray, "faces 3"]:
    """Triangles that cover the polygons, and face the way that they do."""
    is_table = isinstance(polygons, np.ndarray)
    sizes = set(polygons.shape[1:]) if is_table else set(map(len, polygons))
    if sizes <= {3}:
        return np.reshape(polygons, (-1, 3)).astype(np.int64)
    if min(sizes) < 3:
        raise UsageError("has a face with fewer than three corners")
    return np.vstack([_cut(vertices, np.array(polygon, np.int64)) for polygon in polygons])


def check_corners(corners: Int[np.ndarray, "*corners"], count: int) -> None:
    if not 0 <= corners.min() <= corners.max() < count:
        raise UsageError(f"has a face whose corner is none of its {count:,} vertices")


def _cut(vertices: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    import mapbox_earcut

    if len(polygon) == 3:
        return polygon[None]
    check_corners(polygon, len(vertices))
    corners = np.nan_to_num(vertices[polygon] - vertices[polygon[0]])
    normal = np.cross(corners[:-1], corners[1:]).sum(axis=0)
    flat = np.ascontiguousarray(np.delete(corners, np.abs(normal).argmax(), axis=1))
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    return polygon[np.sort(ears, axis=1)]  # Corners in the polygon's own order keep its winding.
