"""STL, as text or binary. trimesh would ignore a damaged or unfinished solid."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io import text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.meshes import FaceValues

_HEADER_SIZE = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(path: Path, _: Columns) -> Cloud:
    """Reads all solids as one mesh, in which each triangle has three vertices of its own."""
    with path.open("rb") as file:
        start = file.read(_HEADER_SIZE)
    stated, size = int.from_bytes(start[80:], "little"), path.stat().st_size
    # Only the size tells, since a binary header may hold any words.
    if size == _HEADER_SIZE + stated * _TRIANGLE.itemsize:
        triangles = np.fromfile(path, _TRIANGLE, offset=_HEADER_SIZE)
        points = triangles["corners"].astype(np.float64).reshape(-1, 3)
        omitted = ["face colors"] if triangles["attribute"].any() else []
    elif b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError(
            f"has {size:,} bytes, which are not the {stated:,} triangles of its header"
        )
    else:
        with text.opened(path) as file:
            points, omitted = text.numbers(_vertex_lines(enumerate(file, 1)), "3f8,")["f0"], []
    if not len(points):
        raise UsageError("holds no triangles")
    return Cloud(points, faces=np.arange(len(points)).reshape(-1, 3), omitted=omitted)


def face_values(path: Path, _: Cloud) -> FaceValues:
    """Reads the two spare bytes of each binary triangle, in which some programs keep a color."""
    attribute = np.fromfile(path, _TRIANGLE, offset=_HEADER_SIZE)["attribute"]
    return FaceValues({"attribute": attribute}, [], {"face colors"})


def _vertex_lines(lines: Iterator[text.Line]) -> Iterator[text.Line]:
    """Yields each vertex's coordinates, and checks that the facets and solids are whole."""
    corners, is_open = 0, False
    for number, line in lines:
        keyword = line.lstrip()[:8].lower()
        if keyword.startswith("vertex"):
            corners, is_open = corners + 1, True
            yield number, line.lstrip()[6:].strip() or "?"
        elif keyword in ("endfacet", "endsolid"):
            if corners != 3 and (corners or keyword == "endfacet"):
                raise UsageError(f"line {number} ends a facet of {corners} vertices")
            corners, is_open = 0, keyword == "endfacet"
    if is_open:
        raise UsageError("ends within a solid")
