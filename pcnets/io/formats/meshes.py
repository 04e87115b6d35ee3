"""Helpers that the mesh formats share."""

import itertools
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io import names, polygons, text
from pcnets.io.cloud import Cloud


class FaceValues(NamedTuple):
    """What a mesh file says about its faces, in a form that a PLY of its triangles can hold.

    Attributes:
        fields: A value or a row for each triangle of the cloud.
        comments: Lines for the header, such as the name of each group.
        kept: The entries of the cloud's `omitted` that these hold.
    """

    fields: dict[str, np.ndarray]
    comments: list[str]
    kept: set[str]


def trace_triangles(
    corners: np.ndarray, sizes: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Finds where each triangle of a mesh came from.

    Args:
        corners: The position of each corner of each face, in the file's order.
        sizes: Each face's number of corners.

    Returns:
        For each triangle, its three indices into `corners` and its face. Then that face again as
        the field `polygon`, unless all faces are triangles.
    """
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    triangles = polygons.triangles(corners, [range(*each) for each in bounds])
    face = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[triangles[:, 0]]
    return triangles, face, {"polygon": face} if max(sizes) > 3 else {}


def write_mesh(file: BinaryIO, cloud: Cloud, kind: str) -> None:
    """Writes the vertices and faces through trimesh, in the format whose extension is `kind`."""
    import trimesh

    if cloud.faces is None:
        raise UsageError(f"{kind.upper()} is for meshes, and this cloud has no faces")
    digits = {"digits": 17} if kind in ("obj", "off") else {}
    trimesh.Trimesh(cloud.points, cloud.faces, process=False).export(file, kind, **digits)


def parse_vertices(lines: Sequence[text.Line], has_normals: bool) -> Cloud:
    """Parses the coordinates, and the normals and colors after them if every vertex has them."""
    if not lines:
        raise UsageError("holds no vertices")
    try:
        columns = list(text.numbers(lines).T)
    except UsageError:
        columns = []
    width = len(columns)
    if width < 3:
        columns = list(text.numbers(lines, usecols=range(3)).T)
    titles = names.NORMALS[0] if has_normals else ()
    titles += (*names.COLORS[0], "alpha") if len(columns) >= len(titles) + 6 else ()
    fields = dict(zip(titles, columns[3:], strict=False))
    omitted = ["further vertex values"] if width != 3 + len(fields) else []
    return Cloud(np.column_stack(columns[:3]), fields, omitted=omitted)


def parse_corners(line: text.Line) -> list[int]:
    """Parses a line of vertex indices."""
    try:
        return list(map(int, line[1].split()))
    except ValueError:
        raise UsageError(f"line {line[0]} has a bad corner: {line[1]!r:.100}") from None
