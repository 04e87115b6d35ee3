"""NumPy's archive of named arrays."""

import dataclasses
import io
import struct
import zipfile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import names
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.original import Fields, Original

_POINT_KEYS = [(key,) for key in ("points", "xyz", "pos", "coord", "coords", "vertices", "arr_0")]
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of a name and of extra data.
_SIZES_FOLLOW = 8  # The flag of a member whose sizes come after its data.


def read_npz(path: Path, columns: Columns) -> Cloud:
    """Reads the points and faces. Every other array with a row for each point becomes a field."""
    with (
        library_parsing(),
        np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as archive,
    ):
        unpacked = sum(each.file_size for each in archive.zip.infolist())  # pyright: ignore[reportOptionalMemberAccess]
        limits.FILE_BYTES.check(unpacked, "unpacked, it")
        arrays = {name: np.asarray(member) for name, member in archive.items()}
    faces = arrays.pop("faces", None)
    if found := names.find(arrays, _POINT_KEYS) or (len(arrays) == 1 and list(arrays)):
        is_bare = arrays[found[0]].shape[1:] == (3,)
        cloud = Cloud.from_array(arrays.pop(found[0]), None if is_bare else columns)
    elif found := names.find(arrays, names.COORDINATES):
        if len({arrays[name].shape for name in found}) > 1:
            raise UsageError(f"its arrays {', '.join(found)} differ in shape")
        cloud = Cloud.from_fields({name: arrays.pop(name) for name in found})
    else:
        raise UsageError(f"has no array named points, nor x, y and z, among: {', '.join(arrays)}")
    omitted = [name for name in arrays if arrays[name].shape[:1] != cloud.points.shape[:1]]
    fields = {**cloud.fields, **{name: arrays[name] for name in arrays if name not in omitted}}
    return dataclasses.replace(cloud, fields=fields, faces=faces, omitted=omitted)


def write_npz(file: BinaryIO, cloud: Cloud) -> None:
    """Writes `points`, an array for each field, and `faces`."""
    arrays = {"points": cloud.points}
    titles = names.make_room(cloud.fields, ["points", "faces"])
    for name, values in zip(titles, cloud.fields.values(), strict=True):
        arrays[name] = values.astype(str) if values.dtype == object else values
    with zipfile.ZipFile(file, "w") as archive:
        _add_arrays(archive, arrays | ({} if cloud.faces is None else {"faces": cloud.faces}))


def append_to_npz(file: BinaryIO, original: Original, new: Fields) -> None:
    """Copies an archive with further arrays. `zipfile` alone would compress each member again."""
    with original.path.open("rb") as source, zipfile.ZipFile(source) as old:
        members, comment = old.infolist(), old.comment
        keys = [member.filename.removesuffix(".npy") for member in members]
        for member, key, name in zip(members, keys, names.make_room(keys, new), strict=True):
            source.seek(member.header_offset)
            source.seek(sum(_LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
            member.filename = member.filename.replace(key, name, 1)
            member.header_offset, member.extra = file.tell(), b""
            member.flag_bits &= ~_SIZES_FOLLOW
            file.writelines([member.FileHeader(), source.read(member.compress_size)])
    with zipfile.ZipFile(file, "w") as archive:
        archive.filelist, archive.comment = members, comment
        _add_arrays(archive, new)


def _add_arrays(archive: zipfile.ZipFile, arrays: Fields) -> None:
    """Unlike `np.savez`, takes any name, and adds to an archive that exists."""
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
