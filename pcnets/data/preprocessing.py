"""Brings any cloud to what a network sees: upright, centered, of unit size, in a fixed order."""

import dataclasses

import numpy as np
from jaxtyping import Float32

from pcnets.data.source import Axis
from pcnets.errors import UsageError
from pcnets.io import Cloud

# Rotations, never mirrors, as matrices to multiply rows by.
_TO_Z_UP = {
    "x": np.array([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "z": np.eye(3),
}


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Turns `up_axis` to z, and fits the cloud into the unit ball about its centroid."""

    up_axis: Axis
    normals: bool

    def __call__(self, cloud: Cloud) -> Float32[np.ndarray, "n columns"]:
        """The finite points, then their normals if wanted, sorted so that file order is lost."""
        columns = [cloud.points]
        if self.normals:
            if cloud.normals is None:
                raise UsageError("has no normals, but data.normals is true")
            columns.append(np.nan_to_num(cloud.normals))
        finite = np.isfinite(cloud.points).all(axis=1)
        if not finite.any():
            raise UsageError("has no finite point")
        rows = np.hstack([vectors[finite] @ _TO_Z_UP[self.up_axis] for vectors in columns])
        rows = rows[np.lexsort(rows.T[::-1])]
        points = rows[:, :3]
        points -= points.mean(axis=0)
        points /= np.linalg.norm(points, axis=1).max() or 1
        return rows.astype(np.float32)
