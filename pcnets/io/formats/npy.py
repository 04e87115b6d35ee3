"""NumPy's file of one array."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, library_parsing
from pcnets._base.progress import log
from pcnets.io import names, records
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.original import Fields, Original


def read_npy(path: Path, columns: Columns) -> Cloud:
    """Reads an array of rows, or a structured array."""
    return Cloud.from_array(np.array(_mapped(path)), columns)


def write_npy(file: BinaryIO, cloud: Cloud) -> None:
    """Writes the coordinates and then each field, as the columns of one float64 array.

    The array is structured where that would round a field, or make one look like the missing z.
    """
    axes, fields = cloud.points.shape[1], cloud.fields
    if all(axes == 3 and records.fits(values, np.float64) for values in fields.values()):
        columns = [values.reshape(len(values), -1) for values in fields.values()]
        np.save(file, np.hstack([cloud.points, *columns], dtype=np.float64))
    else:
        np.save(file, records.pack(records.header_columns(cloud)))


def append_to_npy(file: BinaryIO, original: Original, new: Fields) -> None:
    """Copies an array with further columns, or a structured one with further fields."""
    old = _mapped(original.path)
    original.check_unchanged(old.size if old.dtype.names else len(old))
    if old.dtype.names:
        titles = names.make_room(old.dtype.names, new)
        types = [old.dtype[name] for name in old.dtype.names] + [v.dtype for v in new.values()]
        array = np.empty(old.shape, list(zip([*titles, *new], types, strict=True)))
        array[titles] = old
        for name, values in new.items():
            array[name] = values.reshape(old.shape)
    else:
        dtype = old.dtype
        if not all(records.fits(values, dtype) for values in new.values()):
            dtype = np.dtype(np.float64)
            if not records.fits(old, dtype):
                raise UsageError(f"cannot hold a confidence among its {old.dtype}; add --ply")
            log.warning(f"{original.path} is {old.dtype}, so its labelled copy has to be float64.")
        array = np.empty((len(old), old.shape[1] + len(new)), dtype)
        array[:, : old.shape[1]] = old
        for index, values in enumerate(new.values(), old.shape[1]):
            array[:, index] = values
    np.save(file, array)


def _mapped(path: Path) -> Any:
    """Maps the array, which runs no pickle and trusts no size in the header."""
    with library_parsing():
        mapped = np.lib.format.open_memmap(path, mode="r")
    limits.POINTS.check(len(mapped) if mapped.ndim else 0)
    with path.open("rb") as file:  # Calling `np.save` again on an open file adds another array.
        file.seek(mapped.offset + mapped.nbytes)
        records.check_no_more_bytes(file.read())
    return mapped
