"""Wavefront OBJ. trimesh would ignore damage and reorder vertices."""

import re
from pathlib import Path

from pcnets._base.errors import UsageError
from pcnets.io import names, polygons, text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.meshes import parse_corners, parse_vertices

_STATEMENTS = {
    "vt": "texture coordinates", "vn": "normals", "mtllib": "materials", "usemtl": "materials",
    "g": "groups", "o": "groups", "s": "smoothing groups", "l": "lines",
}  # fmt: skip


def read_obj(path: Path, _: Columns) -> Cloud:
    """Reads all the objects in a file as one."""
    found: dict[str, list[text.Line]] = {"v": [], "vn": []}
    faces, others = [], {}
    with text.opened(path) as file:
        lines = text.uncommented(enumerate(file, 1))
        for number, line in lines:
            kind = line.split(maxsplit=1)[0]
            if kind not in found and kind != "f":
                if not re.fullmatch(r"[A-Za-z][\w-]*|/.*", kind, re.ASCII):
                    raise UsageError(f"line {number} is not an OBJ statement: {line!r:.100}")
                others[kind] = None
                continue
            while line.endswith("\\"):
                line = f"{line[:-1]} {next(lines, (0, ''))[1]}"
            values = re.sub(r"/\S*", "", line[len(kind) :]) if "/" in line else line[len(kind) :]
            if kind == "f":
                corners = parse_corners((number, values))
                faces.append([n - 1 if n >= 0 else len(found["v"]) + n for n in corners])
            else:
                found[kind].append((number, values.strip() or "?"))
    cloud = parse_vertices(found["v"], has_normals=False)
    fields = dict(cloud.fields)
    if not faces and len(found["vn"]) == len(cloud.points):  # With faces, they belong to corners.
        normals = text.numbers(found["vn"], usecols=range(3))
        fields.update(zip(names.NORMALS[0], normals.T, strict=True))
    elif found["vn"]:
        others["vn"] = None
    omitted = [_STATEMENTS.get(kind, "other statements") for kind in others if kind[0] != "/"]
    omitted += [*cloud.omitted, *["polygons"] * polygons.any_beyond_triangles(faces)]
    triangles = polygons.triangles(cloud.points, faces)
    return Cloud(cloud.points, fields, triangles, omitted=list(dict.fromkeys(omitted)))
