"""The table of formats, by extension. Each has a module in this package."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from pcnets._base.errors import UsageError
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats import e57, glb, kitti, las, meshes, npy, npz, obj, off, pcd, ply, stl, table
from pcnets.io.original import Fields, Original


class Format(NamedTuple):
    """A file format's functions, and what its writer can hold.

    Attributes:
        read: Reads a whole file, or refuses it.
        write: Writes a cloud as a new file. None if the format is only read.
        append: Copies a file with further fields. None if the format has no place for them.
        fields: The fields that `write` can hold.
        has_faces: Whether it holds faces.
        has_2d: Whether it holds points with two coordinates.
        is_float32: Whether it rounds coordinates to float32.
        face_values: Reads what a cloud omits about a mesh's faces, for its labelled PLY.
        stream: Opens a file to read and to copy in parts. None if it is only read whole.
    """

    read: Callable[[Path, Columns], Cloud]
    write: Callable[[BinaryIO, Cloud], None] | None
    append: Callable[[BinaryIO, Original, Fields], None] | None = None
    fields: Literal["all", "numbers", "intensity", "none"] = "none"
    has_faces: bool = False
    has_2d: bool = False
    is_float32: bool = False
    face_values: Callable[[Path, Cloud], meshes.FaceValues] | None = None
    stream: Callable[[Path], las.Stream] | None = None


def _las(*, compress: bool) -> Format:
    write = partial(las.write_las, compress=compress)
    return Format(las.read_las, write, las.append_to_las, "numbers", stream=las.Stream)


def _mesh(read: Callable[[Path, Columns], Cloud], kind: str) -> Format:
    write = partial(meshes.write_mesh, kind=kind)
    return Format(read, write, has_faces=True, is_float32=kind in ("stl", "glb"))


def _table(separator: str) -> Format:
    write = partial(table.write_table, separator=separator)
    return Format(table.read_table, write, table.append_to_table, "all", has_2d=True)


FORMATS = {
    ".ply": Format(
        ply.read_ply, ply.write_ply, ply.append_to_ply, "numbers", has_faces=True, has_2d=True
    ),
    ".pcd": Format(pcd.read_pcd, pcd.write_pcd, pcd.append_to_pcd, "numbers", has_2d=True),
    ".las": _las(compress=False),
    ".laz": _las(compress=True),
    ".e57": Format(e57.read_e57, None),
    ".off": _mesh(off.read_off, "off")._replace(face_values=off.face_values),
    ".obj": _mesh(obj.read_obj, "obj")._replace(face_values=obj.face_values),
    ".stl": _mesh(stl.read_stl, "stl")._replace(face_values=stl.face_values),
    ".glb": _mesh(glb.read_glb, "glb"),
    ".npy": Format(npy.read_npy, npy.write_npy, npy.append_to_npy, "numbers", has_2d=True),
    ".npz": Format(
        npz.read_npz, npz.write_npz, npz.append_to_npz, "all", has_faces=True, has_2d=True
    ),
    ".bin": Format(kitti.read_bin, kitti.write_bin, fields="intensity", is_float32=True),
    ".csv": _table(","),
    ".tsv": _table("\t"),
    **dict.fromkeys((".txt", ".xyz", ".pts", ".asc"), _table(" ")),
}


def format_of(path: Path) -> Format:
    """Returns the format that a file's extension names, and refuses an unknown one."""
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"is in none of the formats {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def is_table(path: Path) -> bool:
    """Returns whether a file's extension is that of a text table."""
    return path.suffix.lower() in FORMATS and format_of(path).read is table.read_table
