"""NumPy's file of one array."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import library_parsing
from pcnets.io.cloud import Cloud, Columns


def read_npy(path: Path, columns: Columns) -> Cloud:
    # Mapping runs no pickle, and trusts no header's size.
    with library_parsing():
        mapped = np.lib.format.open_memmap(path, mode="r")
    limits.POINTS.check(len(mapped) if mapped.ndim else 0)
    return Cloud.from_array(np.array(mapped), columns)


def write_npy(file: BinaryIO, cloud: Cloud) -> None:
    """The coordinates, then each field, as the columns of one array."""
    np.save(file, np.column_stack([cloud.points, *cloud.fields.values()]).astype(np.float64))
