"""A cloud as the packed records of PLY and PCD."""

import re

import numpy as np

from pcnets.io import names
from pcnets.io.cloud import Cloud


def of(cloud: Cloud) -> np.ndarray:
    """Coordinates are float32 only where that loses nothing. Fields get names without spaces."""
    points = narrowed(cloud.points, np.dtype(np.float32))
    columns = dict(zip("xyz", points.T, strict=True))
    for name, values in flat_fields(cloud).items():
        if values.dtype.itemsize == 8 and values.dtype.kind in "iu":
            values = narrowed(values.astype(np.float64), np.dtype(np.int32))
        elif values.dtype in (bool, np.float16):
            values = values.astype(np.uint8 if values.dtype == bool else np.float32)
        columns[names.unused(re.sub(r"\W+", "_", name, flags=re.ASCII), columns)] = values
    dtype = [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()]
    return np.rec.fromarrays(list(columns.values()), dtype).view(np.ndarray)


def flat_fields(cloud: Cloud) -> dict[str, np.ndarray]:
    """The fields, with one for each column of any that has several."""
    flat = {}
    for name, values in cloud.fields.items():
        columns = values.reshape(len(values), -1).T
        flat |= {f"{name}_{i}" if values.ndim > 1 else name: each for i, each in enumerate(columns)}
    return flat


def narrowed(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The values as another type, if it holds them all exactly."""
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
    return converted if np.array_equal(converted, values, equal_nan=True) else values
