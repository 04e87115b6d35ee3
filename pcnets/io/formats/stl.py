"""STL, as text or binary."""

import io
from pathlib import Path

import numpy as np

from pcnets._base.errors import UsageError, library_parsing
from pcnets.io.cloud import Cloud, Columns


def read_stl(path: Path, _: Columns) -> Cloud:
    """Each triangle has three vertices of its own."""
    from trimesh.exchange import stl

    content = path.read_bytes()
    end = content[-1000:].lower()
    if end.rfind(b"vertex ") > end.rfind(b"endsolid"):
        raise UsageError("ends within a solid")
    with library_parsing():
        loaded = stl.load_stl(io.BytesIO(content))
    solids = [loaded] if "vertices" in loaded else list(loaded["geometry"].values())
    if not solids:
        raise UsageError("holds no triangles, or not as many as its header says")
    points = np.vstack([solid["vertices"] for solid in solids])
    return Cloud(points, faces=np.arange(len(points)).reshape(-1, 3))
