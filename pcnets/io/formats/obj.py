"""Wavefront OBJ. trimesh would ignore damage and reorder vertices."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io import names, polygons, text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.meshes import FaceValues, parse_corners, parse_vertices, trace_triangles

_PARTS = {
    "vt": "texture coordinates", "vn": "normals", "mtllib": "materials", "usemtl": "materials",
    "g": "groups", "o": "groups", "s": "smoothing groups", "l": "lines",
}  # fmt: skip
_GEOMETRY = {"v", "vt", "vn", "f"}
_KEYWORD, _AFTER_VERTEX_INDEX = re.compile(r"[A-Za-z][\w-]*", re.ASCII), re.compile(r"/\S*")
_GROUPINGS = {"o": "object", "g": "group", "usemtl": "material", "s": "smoothing"}


def read_obj(path: Path, _: Columns) -> Cloud:
    """Reads all the objects in a file as one."""
    found: dict[str, list[text.Line]] = {"v": [], "vn": []}
    faces, others = [], {}
    for number, kind, values in _statements(path):
        values = _AFTER_VERTEX_INDEX.sub("", values) if "/" in values else values
        if kind in found:
            found[kind].append((number, values or "?"))
        elif kind == "f":
            corners = parse_corners((number, values))
            faces.append([n - 1 if n >= 0 else len(found["v"]) + n for n in corners])
        else:
            others[kind] = None
    cloud = parse_vertices(found["v"], has_normals=False)
    fields = dict(cloud.fields)
    if not faces and len(found["vn"]) == len(cloud.points):  # With faces, they belong to corners.
        normals = text.numbers(found["vn"], usecols=range(3))
        fields.update(zip(names.NORMALS[0], normals.T, strict=True))
    elif found["vn"]:
        others["vn"] = None
    omitted = [_PARTS.get(kind, "other statements") for kind in others]
    omitted += [*cloud.omitted, *["polygons"] * polygons.any_beyond_triangles(faces)]
    triangles = polygons.triangles(cloud.points, faces)
    return Cloud(cloud.points, fields, triangles, omitted=list(dict.fromkeys(omitted)))


def face_values(path: Path, cloud: Cloud) -> FaceValues:
    """Reads each triangle's groups, and the texture coordinates and normals of its corners."""
    lines: dict[str, list[text.Line]] = {"v": [], "vt": [], "vn": []}
    titles: dict[str, dict[str, int]] = {kind: {} for kind in _GROUPINGS}
    current, groups, sizes, corners, comments = dict.fromkeys(_GROUPINGS, -1), [], [], [], []
    for number, kind, values in _statements(path):
        if kind in lines:
            lines[kind].append((number, f"{values} 0"))  # A `vt` may have one number.
        elif kind in titles:
            current[kind] = titles[kind].setdefault(values, len(titles[kind]))
        elif kind == "mtllib":
            comments.append(f"mtllib {values}")
        elif kind == "f":
            words = [word for word in values.split() if word[0] != "/"]
            counts = list(map(len, lines.values()))
            corners += (
                list(map(_index, f"{word}//".split("/"), counts, strict=False)) for word in words
            )
            sizes.append(len(words))
            groups.append(tuple(current.values()))

    indices = np.array(corners)
    corner, face, fields = trace_triangles(cloud.points[indices[:, 0]], sizes)
    kept = {"polygons", "materials", "groups", "smoothing groups"}
    # MeshLab reads texture coordinates only as float32.
    for column, kind, name, dtype in (1, "vt", "texcoord", "f4"), (2, "vn", "normals", "f8"):
        if lines[kind]:
            with contextlib.suppress(UsageError):  # They are then named as left out.
                table = text.numbers(lines[kind], dtype, usecols=range(column + 1))
                table = np.pad(table, [(0, 1), (0, 0)], constant_values=np.nan)
                chosen = indices[corner, column].clip(-1, len(table) - 1)
                fields[name] = table[chosen].reshape(len(face), -1)
                kept.add(_PARTS[kind])
    for (kind, name), ids in zip(_GROUPINGS.items(), np.array(groups, np.int32).T, strict=True):
        if titles[kind]:
            fields[name] = ids[face]
            comments += (f"{name} {index} {title}" for title, index in titles[kind].items())
    return FaceValues(fields, comments, kept)


def _index(word: str, count: int) -> int:
    """Returns a corner's index from 0, or -1 if it has none."""
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", word):
        return -1
    return int(word) - 1 if int(word) >= 0 else count + int(word)


def _statements(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yields each statement's line number, keyword and values."""
    with text.opened(path) as file:
        lines = text.uncommented(enumerate(file, 1))
        for number, line in lines:
            kind = line.split(maxsplit=1)[0]
            if kind in _GEOMETRY:  # Elsewhere a backslash at the end is part of a Windows path.
                while line.endswith("\\"):
                    line = f"{line[:-1]} {next(lines, (0, ''))[1]}"
            elif kind.startswith("/"):
                continue
            elif not _KEYWORD.fullmatch(kind):
                raise UsageError(f"line {number} is not an OBJ statement: {line!r:.100}")
            yield number, kind, line[len(kind) :].lstrip()
