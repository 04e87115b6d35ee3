"""The Extra Bytes record, which names and types the fields after a point's standard ones."""

import numpy as np

from pcnets.io.formats.las.container import EXTRA_BYTES, Container

DESCRIPTOR = np.dtype(
    [
        ("reserved", "V2"),
        ("data_type", "u1"),
        ("options", "u1"),  # For data type 0, the number of bytes.
        ("name", "S32"),
        ("limits", "V124"),
        ("description", "S32"),
    ]
)
_TYPES = "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"  # Data types 1 to 10.


def descriptors(container: Container) -> np.ndarray:
    """Returns a writable copy of the file's descriptors."""
    data = record.data if (record := container.find(EXTRA_BYTES)) else b""
    return np.frombuffer(bytearray(data), DESCRIPTOR, len(data) // DESCRIPTOR.itemsize)


def store(container: Container, described: np.ndarray) -> None:
    """Replaces the file's descriptors."""
    container.put(EXTRA_BYTES, b"Extra Bytes Record", described.tobytes())


def describe(name: str, dtype: np.dtype) -> np.ndarray:
    """Returns the descriptor of a number, or of a void type's raw bytes."""
    descriptor, is_raw = np.zeros(1, DESCRIPTOR), dtype.kind == "V"
    descriptor["name"], descriptor["options"] = name.encode(), dtype.itemsize * is_raw
    descriptor["data_type"] = 0 if is_raw else _TYPES.index(dtype.str[1:]) + 1
    return descriptor


def size_of(described: np.ndarray) -> int:
    """Returns the number of bytes that these descriptors account for."""
    total = 0
    for data_type, options in described[["data_type", "options"]].tolist():
        repeats, index = divmod(data_type - 1, len(_TYPES))  # Types 11 to 30 are pairs and triples.
        total += (repeats + 1) * np.dtype(_TYPES[index]).itemsize if data_type else options
    return total
