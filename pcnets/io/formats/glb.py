"""Binary glTF, through trimesh."""

from pathlib import Path
from typing import Any

import numpy as np

from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import names
from pcnets.io.cloud import Cloud, Columns


def read_glb(path: Path, _: Columns) -> Cloud:
    """With all the parts of its scene in their places."""
    import trimesh.resolvers

    with path.open("rb") as file, library_parsing():
        no_other_files: Any = trimesh.resolvers.ZipResolver({})
        scene = trimesh.load_scene(file, "glb", no_other_files, process=False, skip_materials=True)
        placed = scene.dump()
    parts: list[Any] = [part for part in placed if len(getattr(part, "vertices", []))]
    if not parts:
        raise UsageError("holds no vertices")
    firsts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [
        np.reshape(getattr(part, "faces", []), (-1, 3)).astype(np.int64) + first
        for part, first in zip(parts, firsts, strict=False)
    ]
    fields = {}
    if all(getattr(part.visual, "kind", None) == "vertex" for part in parts):
        colors = np.vstack([part.visual.vertex_colors for part in parts])
        fields = dict(zip(names.COLORS[0], colors.T, strict=False))
    return Cloud(np.vstack([part.vertices for part in parts]), fields, np.vstack(faces))
