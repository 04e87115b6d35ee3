"""NumPy's archive of named arrays."""

import copy
import dataclasses
import io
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
    """Copies an archive with further arrays."""
    with zipfile.ZipFile(original.path) as old:
        keys = [member.filename.removesuffix(".npy") for member in old.infolist()]
        renamed = names.make_room(keys, new)
        if renamed == keys:  # Then nothing needs to be compressed again.
            content = io.BytesIO(original.path.read_bytes())
            with zipfile.ZipFile(content, "a") as archive:
                _add_arrays(archive, new)
            file.write(content.getbuffer())
            return
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = old.comment
            for member, key, name in zip(old.infolist(), keys, renamed, strict=True):
                entry = copy.copy(member)
                entry.filename = member.filename.replace(key, name, 1)
                archive.writestr(entry, old.read(member), compresslevel=1)
            _add_arrays(archive, new)


def _add_arrays(archive: zipfile.ZipFile, arrays: Fields) -> None:
    """Unlike `np.savez`, takes any name, and adds to an archive that exists."""
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
