"""Triangle meshes, through trimesh."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from pcnets.errors import UsageError
from pcnets.io.cloud import Cloud


def read_obj(path: Path) -> Cloud:
    """Reads all the objects in a file as one."""
    # trimesh gets the geometry alone, in one spelling. It would split vertices by texture and
    # material, pass over lines with tabs, and count negative indices from the end of the file.
    vertices, faces = [], []
    for line in re.sub(r"/\S*", "", _text(path).replace("\\\n", " ")).splitlines():
        match line.split():
            case ["v", x, y, z, *_]:
                vertices.append(f"v {x} {y} {z}")
            case ["v", *_]:
                raise UsageError(f"has a vertex without three coordinates: {line}")
            case ["f", *corners]:
                faces.append([n if n >= 0 else len(vertices) + 1 + n for n in map(int, corners)])
    if not all(1 <= corner <= len(vertices) for face in faces for corner in face):
        raise UsageError(f"has a face with a corner that is not from 1 to {len(vertices)}")
    lines = vertices + [f"f {' '.join(map(str, face))}" for face in faces]
    return _parse("\n".join(lines), "obj", maintain_order=True)


def read_off(path: Path) -> Cloud:
    """Also reads ModelNet's files whose first two lines have run together."""
    text = _text(path)
    counts = re.match(r"\s*C?OFF\s*(\d+)[ \t]+(\d+)", text)
    if counts is None:
        raise UsageError("does not begin with OFF and the numbers of vertices and faces")
    expected, found = (
        int(counts[1]) + int(counts[2]),
        len(re.findall(r"\n[ \t]*\S", text[counts.end() :])),
    )
    if found < expected:  # trimesh takes a file that was cut short for a smaller mesh.
        raise UsageError(f"ends after {found} of its {expected} vertices and faces")
    return _parse(text, "off")


def _text(path: Path) -> str:
    """Without its comments."""
    return re.sub("#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))


def _parse(text: str, file_type: str, **options: Any) -> Cloud:
    import trimesh

    scene = trimesh.load_scene(io.StringIO(text), file_type, process=False, **options)
    if not scene.geometry:
        raise UsageError("holds no vertices")
    shape: Any = next(iter(scene.geometry.values()))
    faces = np.asarray(getattr(shape, "faces", []))
    return Cloud(np.array(shape.vertices, np.float64), faces=faces if len(faces) else None)
