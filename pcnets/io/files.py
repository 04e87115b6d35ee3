"""Reads and writes a cloud in the format that a file's extension names."""

import dataclasses
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from pcnets._base import limits, storage
from pcnets._base.errors import UsageError, in_file
from pcnets._base.progress import log
from pcnets.io import names
from pcnets.io.cloud import Cloud, Columns, as_array
from pcnets.io.formats import format_of

_IN_FLOAT32 = ".stl", ".glb", ".bin"


def read(path: str | os.PathLike[str], *, columns: Columns = None) -> Cloud:
    """Reads a cloud or a mesh, in the format that its extension names.

    Args:
        path: The file.
        columns: Names for the columns of a table or array that has none, such as
            `["x", "y", "z", "red", "green", "blue", "label"]`.

    Raises:
        UsageError: Names the file and what is wrong with it.
    """
    path = Path(path).expanduser()
    columns = columns.split(",") if isinstance(columns, str) else columns
    with in_file(path):
        if not path.stat().st_size:
            raise UsageError("is empty")
        limits.FILE_BYTES.check(path.stat().st_size)
        cloud = format_of(path).read(path, columns)
        if not np.isfinite(cloud.points).all(axis=1).any():
            raise UsageError("has no finite point")
        return cloud


def as_cloud(given: Any, columns: Columns = None) -> Cloud:
    """Takes a path, a cloud, or an array with a row for each point."""
    if isinstance(given, str | os.PathLike):
        return read(given, columns=columns)
    if isinstance(given, Cloud):
        return given
    array = as_array(given, "the points")
    return Cloud.from_array(array, None if array.shape[1:] == (3,) else columns)


def write(
    path: str | os.PathLike[str], cloud: Cloud | ArrayLike, *, overwrite: bool = False
) -> None:
    """Writes a cloud whole or not at all, and names any field that the format cannot hold."""
    path = Path(path).expanduser()
    with in_file(path):
        if path.exists() and not overwrite:
            raise UsageError("exists; pass overwrite=True to replace it")
        with storage.whole_file(path) as file:
            write_to(file, path, as_cloud(cloud))


def write_to(file: BinaryIO, path: Path, cloud: Cloud) -> None:
    """Writes to an open file, in the format that `path` names."""
    chosen, fields = format_of(path), cloud.fields
    if path.suffix.lower() in _IN_FLOAT32:
        points = cloud.points[np.isfinite(cloud.points).all(axis=1)]
        if (
            np.abs(points.astype(np.float32) - points).max()
            > 1e-4 * np.ptp(points, axis=0).max()
            > 0
        ):
            raise UsageError("holds float32, which would blur points so far from the origin")
    kept = {
        "all": list(fields),
        "numbers": [name for name in fields if fields[name].dtype.kind in "fiub"],
        "intensity": names.find(fields, names.INTENSITY) or [],
        "none": [],
    }[chosen.holds]
    if lost := [name for name in fields if name not in kept]:
        log.warning(f"{path} cannot hold {', '.join(lost)}.")
    chosen.write(file, dataclasses.replace(cloud, fields={name: fields[name] for name in kept}))
