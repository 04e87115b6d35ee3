"""Wavefront OBJ. trimesh would pass over damage and reorder vertices."""

import re
from pathlib import Path

from pcnets.io import names, polygons, text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.meshes import integers, vertices_of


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
            corners = integers((number, "".join(rest)))
            faces.append([n - 1 if n >= 0 else len(found["v"]) + n for n in corners])
    points, fields = vertices_of(found["v"], has_normals=False)
    if not faces and len(found["vn"]) == len(points):  # With faces, normals belong to corners.
        fields.update(zip(names.NORMALS[0], text.numbers(found["vn"]).T, strict=True))
    return Cloud(points, fields, polygons.triangles(points, faces))
