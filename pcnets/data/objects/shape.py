"""Brings any cloud or mesh to one form: upright, centered, and with the order of its file lost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int, Int32

from pcnets.data.coordinates import Axis, finite_rows, to_z_up
from pcnets.io import Cloud, surfaces


class Sample(NamedTuple):
    """Points drawn from a shape, with their normals and labels if it has them."""

    points: Float32[np.ndarray, "n d"]
    normals: Float32[np.ndarray, "n d"] | None
    labels: Int32[np.ndarray, " n"] | None


class Shape(NamedTuple):
    """A cloud or a mesh in its own units. An array that it lacks has no rows."""

    points: Float32[np.ndarray, "n d"]
    normals: Float32[np.ndarray, "n d"]
    faces: surfaces.Faces
    areas: Float32[np.ndarray, " faces"]
    labels: Int32[np.ndarray, " n"]

    @property
    def has_normals(self) -> bool:
        return bool(len(self.normals) or len(self.faces))

    def turned(self, matrix: Float32[np.ndarray, "3 3"]) -> Shape:
        """Returns the shape with its rows multiplied by a rotation."""
        return self._replace(points=self.points @ matrix, normals=self.normals @ matrix)

    def preview(self) -> Float32[np.ndarray, "n d"]:
        """Returns enough points for a picture."""
        return self.draw(2048, [0]).points

    def draw(self, count: int, seed: Sequence[int], *, normals: bool = False) -> Sample:
        """Returns `count` random points. A cloud with too few gives them all."""
        if len(self.faces):
            rng = np.random.default_rng(seed)
            sampled = surfaces.sample_surface(
                self.points, self.faces, self.areas, count, rng, normals=normals
            )
            return Sample(*sampled, None)
        chosen = slice(None)
        if len(self.points) > count:
            chosen = np.random.default_rng(seed).choice(len(self.points), count, replace=False)
        return Sample(
            self.points[chosen],
            self.normals[chosen] if normals else None,
            self.labels[chosen] if len(self.labels) else None,
        )


def preprocess(
    cloud: Cloud, up_axis: Axis, labels: Int[np.ndarray, " n"] | None = None
) -> tuple[Shape, Int32[np.ndarray, " n"]]:
    """Rotates `up_axis` to z, leaves out points that are not finite, and centers before casting.

    Returns:
        The shape, and the row in it of each of the cloud's points, or -1.
    """
    finite, axes = finite_rows(cloud), cloud.points.shape[1]
    rows, normals = to_z_up(cloud.points[finite], up_axis), cloud.normals
    if normals is not None and cloud.faces is None and axes == 3:
        rows = np.hstack([rows, to_z_up(np.nan_to_num(normals[finite]), up_axis)])
    labels = np.empty(0) if labels is None else labels[finite]
    order = np.lexsort([*([labels] if len(labels) else []), *rows.T[::-1]])
    rows, labels = rows[order], labels[order] if len(labels) else labels

    is_new, places = np.ones(len(rows), bool), np.full(len(finite), -1, np.int32)
    if cloud.faces is not None:
        is_new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    rows, places[np.flatnonzero(finite)[order]] = rows[is_new], is_new.cumsum() - 1
    faces, areas = np.empty((0, 3), np.int32), np.empty(0, np.float32)
    if cloud.faces is not None:
        faces = _in_order(places[cloud.faces])
        areas = surfaces.cumulative_areas(rows, faces)
    center = rows[faces].mean(axis=(0, 1)) if len(faces) else rows[:, :axes].mean(axis=0)
    points = (rows[:, :axes] - center).astype(np.float32)
    normals = rows[:, axes:].reshape(-1, axes).astype(np.float32)
    return Shape(points, normals, faces, areas, labels.astype(np.int32)), places


def _in_order(faces: surfaces.Faces) -> surfaces.Faces:
    """Drops faces with a missing corner, starts each at its lowest corner, and sorts them."""
    faces = faces[(faces >= 0).all(axis=1)]
    faces = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    return faces[np.lexsort(faces.T[::-1])]
