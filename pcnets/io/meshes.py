"""Meshes. OBJ and OFF are read here, since trimesh passes over damage and reorders vertices."""

import io
import itertools
import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError
from pcnets.io import names, polygons, text
from pcnets.io.cloud import Cloud, Columns


def read_obj(path: Path, _: Columns) -> Cloud:
    """Reads all the objects in a file as one."""
    with text.opened(path) as file:
        joined = re.sub(r"/\S*", "", file.read().replace("\\\n", " "))
    found: dict[str, list[text.Line]] = {"v": [], "vn": []}
    faces = []
    for number, line in text.uncommented(joined.split("\n")):
        kind, *rest = line.split(maxsplit=1)
        if kind in found:
            found[kind].append((number, "".join(rest) or "?"))
        elif kind == "f":
            corners = _integers((number, "".join(rest)))
            faces.append([n - 1 if n >= 0 else len(found["v"]) + n for n in corners])
    points, fields = _vertices(found["v"], has_normals=False)
    if not faces and len(found["vn"]) == len(points):  # With faces, normals belong to corners.
        fields.update(zip(names.NORMALS[0], text.numbers(found["vn"]).T, strict=True))
    return Cloud(points, fields, polygons.triangles(points, faces))


def read_off(path: Path, _: Columns) -> Cloud:
    """Also reads ModelNet's files whose first two lines have run together."""
    with text.opened(path) as file:
        lines = text.uncommented(file)
        header = next(lines, (0, ""))[1]
        header += f" {next(lines, (0, ''))[1]}" if header.endswith("OFF") else ""
        counts = re.match(r"(?:ST)?C?(N?)C?OFF\s*(\d{1,18})\s+(\d{1,18})", header)
        if counts is None:
            raise UsageError("does not begin with OFF and the numbers of vertices and faces")
        limits.POINTS.check(int(counts[2]), "by its header, it")
        vertices, rows = (
            list(itertools.islice(lines, int(count))) for count in counts.groups()[1:]
        )
    text.check_count(
        len(vertices) + len(rows), int(counts[2]) + int(counts[3]), "vertices and faces"
    )
    points, fields = _vertices(vertices, has_normals=bool(counts[1]))
    if rows and all(line[:2] in ("3 ", "3\t") for _, line in rows):
        faces: Any = text.numbers(rows, np.int64, usecols=(1, 2, 3))
    else:
        faces = list(map(_off_polygon, rows))
    return Cloud(points, fields, polygons.triangles(points, faces))


def read_stl(path: Path, _: Columns) -> Cloud:
    """Each triangle has three vertices of its own."""
    from trimesh.exchange import stl

    content = path.read_bytes()
    end = content[-1000:].lower()
    if end.rfind(b"vertex ") > end.rfind(b"endsolid"):
        raise UsageError("ends within a solid")
    loaded = stl.load_stl(io.BytesIO(content))
    solids = [loaded] if "vertices" in loaded else list(loaded["geometry"].values())
    if not solids:
        raise UsageError("holds no triangles, or not as many as its header says")
    points = np.vstack([solid["vertices"] for solid in solids])
    return Cloud(points, faces=np.arange(len(points)).reshape(-1, 3))


def read_glb(path: Path, _: Columns) -> Cloud:
    """With all the parts of its scene in their places."""
    import trimesh.resolvers

    with path.open("rb") as file:
        no_other_files: Any = trimesh.resolvers.ZipResolver({})
        scene = trimesh.load_scene(file, "glb", no_other_files, process=False, skip_materials=True)
    parts: list[Any] = [part for part in scene.dump() if len(getattr(part, "vertices", []))]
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


def write_mesh(file: BinaryIO, cloud: Cloud, kind: str) -> None:
    import trimesh

    if cloud.faces is None:
        raise UsageError(f"{kind.upper()} is for meshes, and this cloud has no faces")
    digits = {"digits": 17} if kind in ("obj", "off") else {}
    trimesh.Trimesh(cloud.points, cloud.faces, process=False).export(file, kind, **digits)


def _vertices(
    lines: list[text.Line], has_normals: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The coordinates, and the normals and colors after them if every vertex has them."""
    if not lines:
        raise UsageError("holds no vertices")
    try:
        columns = list(text.numbers(lines).T)
    except UsageError:
        columns = []
    if len(columns) < 3:
        columns = list(text.numbers(lines, usecols=range(3)).T)
    titles = names.NORMALS[0] if has_normals else ()
    titles += (*names.COLORS[0], "alpha") if len(columns) >= len(titles) + 6 else ()
    return np.column_stack(columns[:3]), dict(zip(titles, columns[3:], strict=False))


def _off_polygon(line: text.Line) -> list[int]:
    """The corners follow their number, and a color may follow them."""
    number, words = line[0], line[1].split()
    (size,) = _integers((number, words[0]))
    if len(words) <= size:
        raise UsageError(f"line {number} lacks some of its {size} corners: {line[1]!r:.100}")
    return _integers((number, " ".join(words[1 : size + 1])))


def _integers(line: text.Line) -> list[int]:
    try:
        return list(map(int, line[1].split()))
    except ValueError:
        raise UsageError(f"line {line[0]} has a bad corner: {line[1]!r:.100}") from None
