"""Bare arrays: NumPy's files, and KITTI's."""

import dataclasses
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcnets.errors import UsageError
from pcnets.io import names
from pcnets.io.cloud import NAME_THE_COLUMNS, Cloud, Columns

_POINT_KEYS = [(key,) for key in ("points", "xyz", "pos", "coord", "coords", "vertices", "arr_0")]
_TRIPLES = {
    **dict.fromkeys(("normal", "normals"), names.NORMALS[0]),
    **dict.fromkeys(("color", "colors", "colour", "colours", "rgb"), names.COLORS[0]),
}
_LIDAR = "x", "y", "z", "intensity", "ring"


def read_npy(path: Path, columns: Columns) -> Cloud:
    # Mapping runs no pickle, and trusts no header's size.
    return Cloud.from_array(np.array(np.lib.format.open_memmap(path, mode="r")), columns)


def read_npz(path: Path, columns: Columns) -> Cloud:
    """Every array with a row for each point becomes a field."""
    with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as archive:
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
    for name, array in arrays.items():
        if (
            array.shape == (len(cloud.points), 3)
            and name.lower() in _TRIPLES
            and not names.find(arrays, [_TRIPLES[name.lower()]])
        ):
            fields.update(zip(_TRIPLES[name.lower()], array.T, strict=True))
        elif array.shape[:1] == cloud.points.shape[:1]:
            fields[name] = array.ravel() if array.size == len(array) else array
    return dataclasses.replace(cloud, fields=fields, faces=faces)


def read_bin(path: Path, columns: Columns) -> Cloud:
    """Rows of float32 with no header. KITTI's have four columns, nuScenes' five, and some three."""
    if path.stat().st_size % 4:
        raise UsageError("is cut short, or does not hold float32 numbers")
    values = np.fromfile(path, "<f4")
    if np.any(np.abs(values[np.isfinite(values)]) > 1e9) or _is_text(values):
        raise UsageError("does not hold float32 coordinates")
    width = len(columns) if columns else _width(values)
    if len(values) % width:
        raise UsageError(f"is cut short, or has not {width} columns. {NAME_THE_COLUMNS}")
    return Cloud.from_columns(list(values.reshape(-1, width).T), columns or _LIDAR[:width])


def write_npy(file: BinaryIO, cloud: Cloud) -> None:
    """The coordinates, then each field, as the columns of one array."""
    np.save(file, np.column_stack([cloud.points, *cloud.fields.values()]).astype(np.float64))


def write_npz(file: BinaryIO, cloud: Cloud) -> None:
    fields = {
        name: values.astype(str) if values.dtype == object else values
        for name, values in cloud.fields.items()
    }
    faces = {} if cloud.faces is None else {"faces": cloud.faces}
    np.savez(file, allow_pickle=False, points=cloud.points, **fields, **faces)


def write_bin(file: BinaryIO, cloud: Cloud) -> None:
    intensity = cloud.columns(names.INTENSITY)
    fourth = np.zeros(len(cloud.points)) if intensity is None else intensity
    file.write(np.column_stack([cloud.points, fourth]).astype("<f4").tobytes())


def _width(values: np.ndarray) -> int:
    """Coordinates around a sensor have both signs, and the columns after them are not negative."""

    def fits(width: int) -> bool:
        return not (values[: len(values) // width * width].reshape(-1, width)[:, 3:] < 0).any()

    if (values < 0).any() and len(values) >= 200:
        return next(filter(fits, (4, 5, 3)))
    return next((width for width in (4, 3, 5) if len(values) % width == 0), 4)


def _is_text(values: np.ndarray) -> bool:
    start = values[:64].tobytes()
    return len(start) >= 16 and start.isascii() and b"\0" not in start
