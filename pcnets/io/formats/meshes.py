"""What the mesh formats share."""

from typing import BinaryIO

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io import names, text
from pcnets.io.cloud import Cloud


def write_mesh(file: BinaryIO, cloud: Cloud, kind: str) -> None:
    import trimesh

    if cloud.faces is None:
        raise UsageError(f"{kind.upper()} is for meshes, and this cloud has no faces")
    digits = {"digits": 17} if kind in ("obj", "off") else {}
    trimesh.Trimesh(cloud.points, cloud.faces, process=False).export(file, kind, **digits)


def vertices_of(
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


def integers(line: text.Line) -> list[int]:
    try:
        return np.array(line[1].split(), np.int64).tolist()
    except ValueError, OverflowError:
        raise UsageError(f"line {line[0]} has a bad corner: {line[1]!r:.100}") from None
