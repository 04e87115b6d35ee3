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
from pcnets.io.formats import FORMATS, Format, format_of, las, pcd


def read(path: str | os.PathLike[str], *, columns: Columns = None) -> Cloud:
    """Reads a point cloud or a mesh, in the format that its extension names.

    Args:
        path: The file.
        columns: Names for the columns of a table or array that has none, such as
            `["x", "y", "z", "red", "green", "blue", "label"]`.

    Returns:
        All of the file's points, in its own order.

    Raises:
        UsageError: If the file cannot be read whole. The message names the file and the cause.
    """
    path = Path(path).expanduser()
    columns = columns.split(",") if isinstance(columns, str) else columns
    with in_file(path), np.errstate(invalid="ignore", over="ignore"):  # Files may hold any bits.
        if not path.stat().st_size:
            raise UsageError("is empty")
        limits.FILE_BYTES.check(path.stat().st_size)
        cloud = format_of(path).read(path, columns)
        if not any(
            np.isfinite(rows).all(axis=1).any() for rows in (cloud.points[:1], cloud.points)
        ):
            raise UsageError("has no finite point")
        return cloud


def as_cloud(given: Any, columns: Columns = None) -> Cloud:
    """Converts any of the ways to give a cloud into a `Cloud`.

    Args:
        given: A path, a `Cloud`, or an array with a row for each point.
        columns: Names for the columns of a table or array that has none.

    Returns:
        The cloud.

    Raises:
        UsageError: If the file or array does not hold a cloud.
    """
    if isinstance(given, str | os.PathLike):
        return read(given, columns=columns)
    if isinstance(given, Cloud):
        return given
    array = as_array(given, "the points")
    return Cloud.from_array(array, None if array.shape[1:] == (3,) else columns)


def write(
    path: str | os.PathLike[str], cloud: Cloud | ArrayLike, *, overwrite: bool = False
) -> None:
    """Writes a cloud whole or not at all, and logs anything that the file will not hold.

    Args:
        path: The file, whose extension names the format.
        cloud: A `Cloud`, or an array with a row for each point.
        overwrite: Replaces a file that exists.

    Raises:
        UsageError: If the file exists, or the format would change the cloud's values.
    """
    path = Path(path).expanduser()
    with in_file(path):
        if path.exists() and not overwrite:
            raise UsageError("exists; pass overwrite=True to replace it")
        with storage.whole_file(path) as file:
            lost = write_to(file, format_of(path), as_cloud(cloud))
    if lost:
        log.warning(f"{path} cannot hold {', '.join(lost)}.")


def write_to(file: BinaryIO, chosen: Format, cloud: Cloud) -> list[str]:
    """Writes a cloud to an open file, and returns the names of the parts that it left out."""
    if chosen.write is None:
        raise UsageError("is in a format that is only read; write .laz or .ply")
    if not len(cloud.points):
        raise UsageError("would hold no points")
    if cloud.points.shape[1] == 2 and not chosen.has_2d:
        others = ", ".join(suffix for suffix, each in FORMATS.items() if each.has_2d)
        raise UsageError(f"cannot hold points with two coordinates; write one of {others}")
    if chosen.is_float32:
        points = cloud.points[np.isfinite(cloud.points).all(axis=1)]
        extent = np.ptp(points, axis=0).max() if len(points) else 0
        if extent and np.abs(points.astype(np.float32) - points).max() > 1e-4 * extent:
            raise UsageError("holds float32, which would blur points so far from the origin")
    fields = cloud.fields
    numeric = [name for name, v in fields.items() if v.dtype.kind in "fiub" and v.itemsize <= 8]
    kept = {
        "all": lambda: list(fields),
        "numbers": lambda: numeric,
        "intensity": lambda: names.find(numeric, names.INTENSITY) or [],
        "none": list,
    }[chosen.fields]()
    chosen.write(file, dataclasses.replace(cloud, fields={name: fields[name] for name in kept}))
    lost = [name for name in fields if name not in kept]
    lost += ["faces"] if cloud.faces is not None and not chosen.has_faces else []
    return [*lost, *cloud.omitted, *_lost_with_header(cloud.header, chosen)]


def _lost_with_header(header: Any, chosen: Format) -> list[str]:
    """Names the parts of a header that are lost because it belongs to another format."""
    if isinstance(header, pcd.Header):
        return [] if chosen.read is pcd.read_pcd else header.notable_parts()
    has_records = getattr(header, "vlrs", None) or getattr(header, "evlrs", None)
    return ["LAS header records"] if has_records and chosen.read is not las.read_las else []
