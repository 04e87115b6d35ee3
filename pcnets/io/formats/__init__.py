"""The table of formats, by extension. Each has a module in this package."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io import records
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats import glb, kitti, las, meshes, npy, npz, obj, off, pcd, ply, stl, table


class Format(NamedTuple):
    """A reader, a writer, and the fields that the writer can hold."""

    read: Callable[[Path, Columns], Cloud]
    write: Callable[[BinaryIO, Cloud], None]
    holds: Literal["all", "numbers", "intensity", "none"]


def _table(separator: str) -> Format:
    def write(file: BinaryIO, cloud: Cloud) -> None:
        fields = records.flat_fields(cloud)
        if "rgb" in fields and fields["rgb"].dtype == np.float32:  # Text would lose PCL's bits.
            fields["rgb"] = fields["rgb"].view(np.uint32)
        table.write_table(file, Cloud(cloud.points, fields), separator)

    return Format(table.read_table, write, "all")


FORMATS = {
    ".ply": Format(ply.read_ply, ply.write_ply, "numbers"),
    ".pcd": Format(pcd.read_pcd, pcd.write_pcd, "numbers"),
    ".las": Format(las.read_las, partial(las.write_las, compress=False), "numbers"),
    ".laz": Format(las.read_las, partial(las.write_las, compress=True), "numbers"),
    ".off": Format(off.read_off, partial(meshes.write_mesh, kind="off"), "none"),
    ".obj": Format(obj.read_obj, partial(meshes.write_mesh, kind="obj"), "none"),
    ".stl": Format(stl.read_stl, partial(meshes.write_mesh, kind="stl"), "none"),
    ".glb": Format(glb.read_glb, partial(meshes.write_mesh, kind="glb"), "none"),
    ".npy": Format(npy.read_npy, npy.write_npy, "numbers"),
    ".npz": Format(npz.read_npz, npz.write_npz, "all"),
    ".bin": Format(kitti.read_bin, kitti.write_bin, "intensity"),
    ".csv": _table(","),
    ".tsv": _table("\t"),
    **dict.fromkeys((".txt", ".xyz", ".pts", ".asc"), _table(" ")),
}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"is in none of the formats {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def is_table(path: Path) -> bool:
    return path.suffix.lower() in FORMATS and format_of(path).read is table.read_table
