"""NumPy's archive of named arrays."""

import dataclasses
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import names
from pcnets.io.cloud import Cloud, Columns

_POINT_KEYS = [(key,) for key in ("points", "xyz", "pos", "coord", "coords", "vertices", "arr_0")]


def read_npz(path: Path, columns: Columns) -> Cloud:
    """Every array with a row for each point becomes a field."""
    with (
        library_parsing(),
        np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as archive,
    ):
        unpacked = sum(each.file_size for each in archive.zip.infolist())  # pyright: ignore[reportOptionalMemberAccess]
        limits.FILE_BYTES.check(unpacked, "unpacked, it")
        arrays = dict(archive)
    faces = arrays.pop("faces", None)
    if found := names.find(arrays, _POINT_KEYS) or (len(arrays) == 1 and list(arrays)):
        is_bare = arrays[found[0]].shape[1:] == (3,)
        cloud = Cloud.from_array(arrays.pop(found[0]), None if is_bare else columns)
    elif found := names.find(arrays, names.COORDINATES):
        cloud = Cloud.from_fields({name: arrays.pop(name) for name in found})
    else:
        raise UsageError(f"has no array named points, nor x, y and z, among: {', '.join(arrays)}")
    fields = dict(cloud.fields)
    fields |= {
        name: array for name, array in arrays.items() if array.shape[:1] == cloud.points.shape[:1]
    }
    return dataclasses.replace(cloud, fields=fields, faces=faces)


def write_npz(file: BinaryIO, cloud: Cloud) -> None:
    fields = {
        name: values.astype(str) if values.dtype == object else values
        for name, values in cloud.fields.items()
    }
    faces = {} if cloud.faces is None else {"faces": cloud.faces}
    np.savez(file, allow_pickle=False, points=cloud.points, **fields, **faces)
