"""Brings any cloud or mesh to one form: upright, centered, and with the order of its file lost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from pcnets.data import meshes
from pcnets.data.source import Axis
from pcnets.errors import UsageError
from pcnets.io import Cloud

# Rotations, never mirrors, as matrices to multiply rows by.
_TO_Z_UP = {
    "x": np.array([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "z": np.eye(3),
}


class Shape(NamedTuple):
    """A cloud or a mesh in its own units. What it lacks is an array without rows."""

    points: Float32[np.ndarray, "n d"]
    normals: Float32[np.ndarray, "n d"]
    faces: meshes.Faces
    areas: Float32[np.ndarray, " faces"]

    def draw(
        self, count: int, seed: Sequence[int], *, normals: bool
    ) -> Float32[np.ndarray, "n columns"]:
        """Random points, then their normals if asked. A cloud with too few gives them all."""
        if len(self.faces):
            rng = np.random.default_rng(seed)
            return meshes.sample_surface(
                self.points, self.faces, self.areas, count, rng, normals=normals
            )
        chosen = slice(None)
        if len(self.points) > count:
            chosen = np.random.default_rng(seed).choice(len(self.points), count, replace=False)
        return (
            np.hstack([self.points[chosen], self.normals[chosen]])
            if normals
            else self.points[chosen]
        )


def preprocess(cloud: Cloud, up_axis: Axis) -> Shape:
    """Turns `up_axis` to z, leaves out points that are not finite, and centers before casting."""
    finite, axes = np.isfinite(cloud.points).all(axis=1), cloud.points.shape[1]
    if not finite.any():
        raise UsageError("has no finite point")
    turn = _TO_Z_UP[up_axis] if axes == 3 else np.eye(axes)
    rows = cloud.points[finite] @ turn
    if cloud.normals is not None and cloud.faces is None:
        rows = np.hstack([rows, np.nan_to_num(cloud.normals[finite]) @ turn])
    order = np.lexsort(rows.T[::-1])
    rows = rows[order]

    faces, areas = np.empty((0, 3), np.int32), np.empty(0, np.float32)
    if cloud.faces is not None:
        is_new = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
        numbers = np.full(len(cloud.points), -1, np.int32)
        numbers[np.flatnonzero(finite)[order]] = is_new.cumsum() - 1
        rows, faces = rows[is_new], _in_order(numbers[cloud.faces])
        areas = meshes.cumulative_areas(rows, faces)
    center = rows[faces].mean(axis=(0, 1)) if len(faces) else rows[:, :axes].mean(axis=0)
    points = rows[:, :axes] - center
    if np.abs(points).max() > 1e30:
        raise UsageError(f"has coordinates as large as {np.abs(points).max():.1e}")
    normals = rows[:, axes:].reshape(-1, axes)
    return Shape(points.astype(np.float32), normals.astype(np.float32), faces, areas)


def _in_order(faces: meshes.Faces) -> meshes.Faces:
    """Faces whose corners all remain, each from its lowest corner on, and sorted."""
    faces = faces[(faces >= 0).all(axis=1)]
    faces = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    return faces[np.lexsort(faces.T[::-1])]
