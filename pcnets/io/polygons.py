"""Cuts polygons into triangles. trimesh's fans would reach outside a concave one."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64, Int

from pcnets.errors import UsageError


def triangles(
    vertices: Float64[np.ndarray, "n 3"], polygons: Sequence[Sequence[int]]
) -> Int[np.ndarray, "faces 3"]:
    """Triangles that cover the polygons, and face the way that they do."""
    if any(len(polygon) < 3 for polygon in polygons):
        raise UsageError("has a face with fewer than three corners")
    return np.vstack([_cut(vertices, np.array(polygon)) for polygon in polygons])


def _cut(vertices: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    import mapbox_earcut

    if len(polygon) == 3:
        return polygon[None]
    corners = np.nan_to_num(vertices[polygon] - vertices[polygon[0]])
    normal = np.cross(corners[:-1], corners[1:]).sum(axis=0)
    flat = np.ascontiguousarray(np.delete(corners, np.abs(normal).argmax(), axis=1))
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    return polygon[np.sort(ears, axis=1)]  # Corners in the polygon's own order keep its winding.
