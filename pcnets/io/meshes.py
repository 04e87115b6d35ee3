"""Triangle meshes, through trimesh."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from pcnets.errors import UsageError
from pcnets.io import polygons
from pcnets.io.cloud import Cloud

_OFF_TRIANGLE = re.compile(r"3(\s+\d+){3}")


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
    cloud = _parse("\n".join(lines), "obj", maintain_order=True)
    if all(len(face) == 3 for face in faces):
        return cloud
    return _with_polygons(cloud, [[corner - 1 for corner in face] for face in faces])


def read_off(path: Path) -> Cloud:
    """Also reads ModelNet's files whose first two lines have run together."""
    text = _text(path)
    counts = re.match(r"\s*C?OFF\s*(\d+)[ \t]+(\d+).*", text)
    if counts is None:
        raise UsageError("does not begin with OFF and the numbers of vertices and faces")
    first_face, end = int(counts[1]), int(counts[1]) + int(counts[2])
    lines = re.findall(r"\S.*", text[counts.end() :])
    # trimesh takes a file that was cut short for a smaller mesh.
    if len(lines) < end:
        raise UsageError(f"ends after {len(lines)} of its {end} vertices and faces")
    faces = lines[first_face:end]
    if faces and len(faces[-1].split()) <= int(faces[-1].split()[0]):
        raise UsageError(f"ends within its last face: {faces[-1]}")
    cloud = _parse(text, "off")
    if all(map(_OFF_TRIANGLE.match, faces)):
        return cloud
    rows = (face.split() for face in faces)
    return _with_polygons(cloud, [list(map(int, rest[: int(size)])) for size, *rest in rows])


def _with_polygons(cloud: Cloud, faces: list[list[int]]) -> Cloud:
    return Cloud(cloud.points, faces=polygons.triangles(cloud.points, faces))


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
