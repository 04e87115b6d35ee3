"""Reads one cloud or mesh from a file."""

from collections.abc import Callable
from pathlib import Path

from pcnets.errors import UsageError
from pcnets.io.arrays import read_npy
from pcnets.io.cloud import Cloud
from pcnets.io.meshes import read_obj, read_off

__all__ = ["READERS", "Cloud", "read"]

READERS: dict[str, Callable[[Path], Cloud]] = {".npy": read_npy, ".obj": read_obj, ".off": read_off}


def read(path: Path) -> Cloud:
    """Reads a file in the format that its extension names."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise UsageError(f"not one of the formats {', '.join(READERS)}")
    return reader(path)
