"""A cloud as a file holds it."""

import dataclasses

import numpy as np
from jaxtyping import Float64, Int, Real


@dataclasses.dataclass(frozen=True)
class Cloud:
    """Points in the file's own order, units and axes. Rows may hold NaN. A mesh has `faces`."""

    points: Float64[np.ndarray, "n d"]
    normals: Float64[np.ndarray, "n 3"] | None = None
    faces: Int[np.ndarray, "faces 3"] | None = None

    @classmethod
    def from_columns(cls, table: Real[np.ndarray, "n columns"]) -> "Cloud":
        """Takes x, y and z, then the next three columns as normals if they have unit length."""
        table = np.asarray(table, np.float64)
        normals = table[:, 3:6]
        lengths = np.linalg.norm(normals, axis=1)
        known = lengths[lengths > 0]  # Tools write zeros or NaN where they found no normal.
        has_normals = normals.shape[1] == 3 and len(known) and np.allclose(known, 1, atol=0.02)
        return cls(table[:, :3], normals if has_normals else None)
