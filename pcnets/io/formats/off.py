"""The Object File Format of Geomview and ModelNet."""

import contextlib
import dataclasses
import itertools
import re
from pathlib import Path

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError
from pcnets.io import names, polygons, records, text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.meshes import FaceValues, parse_corners, parse_vertices, trace_triangles


def read_off(path: Path, _: Columns) -> Cloud:
    """Reads a file, including those of ModelNet whose first two lines have run together."""
    vertices, rows, has_normals = _sections(path)
    cloud = parse_vertices(vertices, has_normals)
    if rows and all(line[:2] in ("3 ", "3\t") for _, line in rows):
        try:
            faces, has_colors = text.numbers(rows, "i8, (3,)i8")["f1"].copy(), False
        except UsageError:
            faces, has_colors = text.numbers(rows, np.int64, usecols=(1, 2, 3)), True
    else:
        parsed = list(map(_face, rows))
        faces = [corners for corners, _ in parsed]
        has_colors = any(color for _, color in parsed)
    omitted = [*cloud.omitted, *["face colors"] * has_colors]
    omitted += ["polygons"] * polygons.any_beyond_triangles(faces)
    triangles = polygons.triangles(cloud.points, faces)
    return dataclasses.replace(cloud, faces=triangles, omitted=omitted)


def face_values(path: Path, cloud: Cloud) -> FaceValues:
    """Reads each triangle's color. One that a face lacks is NaN."""
    rows = _sections(path)[1]
    faces, colors = zip(*map(_face, rows), strict=True)
    vertices = cloud.points[np.concatenate(faces)]
    _, face, fields = trace_triangles(vertices, list(map(len, faces)))
    width, kept = max(map(len, colors)), {"polygons"}
    titles = ["color_index"] if width == 1 else [*names.COLORS[0], "alpha"]
    if 0 < width <= len(titles):
        padded = (" ".join(color + ["nan"] * (width - len(color))) for color in colors)
        with contextlib.suppress(UsageError):  # They are then named as left out.
            table = records.narrowed(text.numbers(enumerate(padded)), np.uint8)
            # Under their own names they would hide the colors of the labels.
            fields |= {
                f"original_{t}": each for t, each in zip(titles, table[face].T, strict=False)
            }
            kept.add("face colors")
    return FaceValues(fields, [], kept)


def _sections(path: Path) -> tuple[list[text.Line], list[text.Line], bool]:
    """Returns the lines of the vertices and of the faces, and whether vertices have normals."""
    with text.opened(path) as file:
        lines = text.uncommented(enumerate(file, 1))
        header = next(lines, (0, ""))[1]
        header += f" {next(lines, (0, ''))[1]}" if header.endswith("OFF") else ""
        counts = re.match(r"(?:ST)?C?(N?)C?OFF\s*(\d{1,18})\s+(\d{1,18})", header)
        if counts is None:
            raise UsageError("does not begin with OFF and the numbers of vertices and faces")
        limits.POINTS.check(int(counts[2]), "by its header, it")
        vertices, faces = (
            list(itertools.islice(lines, int(count))) for count in counts.groups()[1:]
        )
        text.check_no_more_lines(lines)
    text.check_count(
        len(vertices) + len(faces), int(counts[2]) + int(counts[3]), "vertices and faces"
    )
    return vertices, faces, bool(counts[1])


def _face(line: text.Line) -> tuple[list[int], list[str]]:
    """Returns the corners, which follow their number, and the words of any color after them."""
    number, words = line[0], line[1].split()
    (size,) = parse_corners((number, words[0]))
    if not 0 <= size < len(words):
        raise UsageError(f"line {number} lacks some of its {size} corners: {line[1]!r:.100}")
    return parse_corners((number, " ".join(words[1 : size + 1]))), words[size + 1 :]
