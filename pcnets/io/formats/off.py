"""The Object File Format of Geomview and ModelNet."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError
from pcnets.io import polygons, text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.meshes import integers, vertices_of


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
    points, fields = vertices_of(vertices, has_normals=bool(counts[1]))
    if rows and all(line[:2] in ("3 ", "3\t") for _, line in rows):
        faces: Any = text.numbers(rows, np.int64, usecols=(1, 2, 3))
    else:
        faces = list(map(_off_polygon, rows))
    return Cloud(points, fields, polygons.triangles(points, faces))


def _off_polygon(line: text.Line) -> list[int]:
    """The corners follow their number, and a color may follow them."""
    number, words = line[0], line[1].split()
    (size,) = integers((number, words[0]))
    if len(words) <= size:
        raise UsageError(f"line {number} lacks some of its {size} corners: {line[1]!r:.100}")
    return integers((number, " ".join(words[1 : size + 1])))
