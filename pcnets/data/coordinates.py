"""What objects and scans both do to a file's coordinates first."""

from typing import Literal

import numpy as np
from jaxtyping import Bool, Float

from pcnets._base.errors import UsageError
from pcnets.io import Cloud

type Axis = Literal["x", "y", "z"]

# Rotations, never mirrors, as matrices to multiply rows by.
_TO_Z_UP = {
    "x": np.array([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "z": np.eye(3),
}


def finite_rows(cloud: Cloud) -> Bool[np.ndarray, " n"]:
    """Marks the finite points. Refuses a cloud that has none, or would overflow float32."""
    finite = np.asarray(np.isfinite(cloud.points).all(axis=1))
    if not finite.any():
        raise UsageError("has no finite point")
    if (largest := np.abs(cloud.points).max(where=finite[:, None], initial=0)) > 1e30:
        raise UsageError(f"has coordinates as large as {largest:.1e}")
    return finite


def to_z_up(vectors: Float[np.ndarray, "n d"], up_axis: Axis) -> Float[np.ndarray, "n d"]:
    """Rotates `up_axis` onto z. Two-dimensional vectors stay as they are."""
    return vectors @ _TO_Z_UP[up_axis] if vectors.shape[1] == 3 else vectors


def count_not_finite(cloud: Cloud) -> int:
    """Counts the points that have a coordinate which is not finite."""
    return int(np.count_nonzero(~np.isfinite(cloud.points).all(axis=1)))
