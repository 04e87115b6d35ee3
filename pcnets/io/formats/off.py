"""The Object File Format of Geomview and ModelNet."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError
from pcnets.io import polygons, text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.meshes import parse_corners, parse_vertices


def read_off(path: Path, _: Columns) -> Cloud:
    """Reads a file, including those of ModelNet whose first two lines have run together."""
    with text.opened(path) as file:
        lines = text.uncommented(enumerate(file, 1))
        header = next(lines, (0, ""))[1]
        header += f" {next(lines, (0, ''))[1]}" if header.endswith("OFF") else ""
        counts = re.match(r"(?:ST)?C?(N?)C?OFF\s*(\d{1,18})\s+(\d{1,18})", header)
        if counts is None:
            raise UsageError("does not begin with OFF and the numbers of vertices and faces")
        limits.POINTS.check(int(counts[2]), "by its header, it")
        vertices, rows = (
            list(itertools.islice(lines, int(count))) for count in counts.groups()[1:]
        )
        text.check_no_more_lines(lines)
    text.check_count(
        len(vertices) + len(rows), int(counts[2]) + int(counts[3]), "vertices and faces"
    )
    cloud = parse_vertices(vertices, has_normals=bool(counts[1]))
    if rows and all(line[:2] in ("3 ", "3\t") for _, line in rows):
        faces: Any = text.numbers(rows, np.int64, usecols=(1, 2, 3))
    else:
        faces = list(map(_polygon, rows))
    has_colors = bool(rows) and any(len(rows[i][1].split()) > len(faces[i]) + 1 for i in (0, -1))
    omitted = [*cloud.omitted, *["face colors"] * has_colors]
    omitted += ["polygons"] * polygons.any_beyond_triangles(faces)
    return dataclasses.replace(
        cloud, faces=polygons.triangles(cloud.points, faces), omitted=omitted
    )


def _polygon(line: text.Line) -> list[int]:
    """Parses a face: the number of corners, the corners, and perhaps a color."""
    number, words = line[0], line[1].split()
    (size,) = parse_corners((number, words[0]))
    if len(words) <= size:
        raise UsageError(f"line {number} lacks some of its {size} corners: {line[1]!r:.100}")
    return parse_corners((number, " ".join(words[1 : max(size, 0) + 1])))
