"""NumPy's files."""

from pathlib import Path

import numpy as np

from pcnets.errors import UsageError
from pcnets.io.cloud import Cloud


def read_npy(path: Path) -> Cloud:
    """Reads an array with a row for each point."""
    # Mapping runs no pickle, and trusts no header's size.
    table = np.lib.format.open_memmap(path, mode="r")
    if table.dtype.kind not in "fiu":
        raise UsageError(f"expected an array of real numbers, got {table.dtype}")
    if table.ndim != 2 or not 3 <= table.shape[1] <= max(len(table), 6):
        raise UsageError(f"expected shape (points, 3), or with further columns, got {table.shape}")
    return Cloud.from_columns(np.array(table))
