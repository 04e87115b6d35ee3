"""Samples points on a mesh's surface."""

import numpy as np
from jaxtyping import Float, Float32, Int32

from pcnets._base.errors import UsageError

type Faces = Int32[np.ndarray, "faces 3"]


def cumulative_areas(
    vertices: Float[np.ndarray, "n 3"], faces: Faces
) -> Float32[np.ndarray, " faces"]:
    """Returns the fraction of the surface area up to and including each face."""
    totals = np.cumsum(np.linalg.norm(_face_normals(vertices[faces]), axis=1))
    if not len(totals) or totals[-1] == 0:
        raise UsageError("has faces, but none with any area")
    return (totals / totals[-1]).astype(np.float32)


def sample_surface(
    vertices: Float32[np.ndarray, "n 3"],
    faces: Faces,
    areas: Float32[np.ndarray, " faces"],
    count: int,
    rng: np.random.Generator,
    *,
    normals: bool,
) -> tuple[Float32[np.ndarray, "count 3"], Float32[np.ndarray, "count 3"] | None]:
    """Chooses faces by area, then a uniform point in each, with its face's normal if asked."""
    where, u, v = rng.random((3, count), np.float32)
    where.sort()  # So that a large mesh is read from front to back.
    corners = vertices.take(faces.take(areas.searchsorted(where, "right"), axis=0), axis=0)
    low, high = np.minimum(u, v), np.maximum(u, v)  # Uniform barycentric weights.
    points = np.einsum("cn,ncd->nd", [low, high - low, 1 - high], corners)
    if not normals:
        return points, None
    scaled = _face_normals(corners.astype(np.float64))
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    return points, (scaled / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def _face_normals(corners: Float[np.ndarray, "faces 3 3"]) -> Float[np.ndarray, "faces 3"]:
    """Returns each face's normal, whose length is twice the face's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
