"""Packs columns into the fixed-size records of binary formats."""

import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from pcnets._base.errors import UsageError
from pcnets.io import names
from pcnets.io.cloud import Cloud


def pack(columns: Mapping[str, np.ndarray], byte_order: Any = "<") -> np.ndarray:
    """Returns a structured array with one field for each column, and no padding."""
    dtype = [
        (name, values.dtype.newbyteorder(byte_order), values.shape[1:])
        for name, values in columns.items()
    ]
    packed = np.empty(len(next(iter(columns.values()))), dtype)
    for name, values in columns.items():
        packed[name] = values
    return packed


def join(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Returns each old record's bytes followed by the new one's, as a row of bytes."""
    joined = pack({"old": old.view(f"V{old.itemsize}"), "new": new.view(f"V{new.itemsize}")})
    return joined.view(np.uint8).reshape(len(old), -1)


def write(file: BinaryIO, array: np.ndarray) -> None:
    """Writes a contiguous array's bytes without a copy."""
    file.write(array.view(np.uint8).data)


def header_columns(cloud: Cloud) -> dict[str, np.ndarray]:
    """Returns the coordinates and fields with names and types that a PLY or PCD header can state.

    Coordinates are float32 only where that loses nothing.
    """
    columns = dict(zip("xyz", narrowed(cloud.points, np.float32).T, strict=False))
    for name, values in cloud.fields.items():
        word = re.sub(r"\W+", "_", name, flags=re.ASCII)
        columns[names.unused(word if word.strip("_") else "field", ["z", *columns])] = widened(
            values
        )
    return columns


def flatten(fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Splits each field that has several values per point into `name_0`, `name_1` and so on."""
    flat = {}
    for name, values in fields.items():
        if values.ndim == 1:
            flat[name] = values
        else:
            for index, column in enumerate(values.reshape(len(values), -1).T):
                flat[names.unused(f"{name}_{index}", fields)] = column
    return flat


def widened(values: np.ndarray) -> np.ndarray:
    """Returns booleans as bytes and half precision as single, since few formats have either."""
    wider = {"?": np.uint8, "e": np.float32}.get(values.dtype.char)
    return values.astype(wider) if wider else values


def narrowed(values: np.ndarray, *dtypes: DTypeLike) -> np.ndarray:
    """Converts values to the first of the types that holds them all exactly, if any does."""
    for dtype in dtypes:
        # A sample settles most columns that do not fit, at no cost.
        if fits(values[:100], dtype) and fits(values, dtype):
            return values.astype(dtype, copy=False)
    return values


def fits(values: np.ndarray, dtype: DTypeLike) -> bool:
    """Returns whether another type holds every value exactly."""
    if values.dtype == dtype:
        return True
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
        same = converted == values
        if values.dtype.kind in "iu":  # A comparison with floats would round large integers.
            return bool((same & (converted.astype(values.dtype) == values)).all())
        return bool(same.all() or (same | (np.isnan(converted) & np.isnan(values))).all())


def check_no_more_bytes(rest: bytes) -> None:
    """Refuses a file that has more than padding after all the records that its header counts."""
    if rest.strip(b" \t\r\n\0\x1a"):
        raise UsageError(f"has {len(rest):,} bytes more than its header counts")
