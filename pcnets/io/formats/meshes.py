"""Helpers that the mesh formats share."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io import names, text
from pcnets.io.cloud import Cloud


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
        return np.array(line[1].split(), np.int64).tolist()
    except ValueError, OverflowError:
        raise UsageError(f"line {line[0]} has a bad corner: {line[1]!r:.100}") from None
