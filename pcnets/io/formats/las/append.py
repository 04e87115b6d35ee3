"""Copies a LAS file with a new classification and further fields."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from pcnets.io import names, records, text
from pcnets.io.formats.las import extra_bytes, points
from pcnets.io.formats.las.clouds import check_fits
from pcnets.io.formats.las.container import Container
from pcnets.io.original import Fields, Original

_MOST_RAW_BYTES = 7  # laspy takes the higher bits of a descriptor's count for flags.


def append_to_las(file: BinaryIO, original: Original, new: Fields) -> None:
    """Writes `new["classification"]` in place. The old one and the rest become extra bytes."""
    with original.path.open("rb") as source:
        container = Container.read(source)
        original.check_unchanged(container.point_count)
        octree, rows = points.copc_chunks(source, container), original.cloud.packed
        rows = points.read_points(source, container) if rows is None else rows
    write_extended(file, container, original.cloud.header, [(rows, new)], octree)


def write_extended(
    file: BinaryIO,
    container: Container,
    header: Any,
    parts: Iterable[tuple[points.Rows, Fields]],
    octree: list[points.Chunk],
    scratch: BinaryIO | None = None,
) -> None:
    """Does the work of `append_to_las`, for the file's records in parts with their new fields."""
    described = _describe_all(container, container["point_size"] - points.base_size(container))
    old_names = [
        name.partition(b"\0")[0].decode(errors="surrogateescape") for name in described["name"]
    ]
    # In formats 0 to 5 the class shares its byte with three flags.
    column, mask = (15, np.uint8(0x1F)) if container.point_format < 6 else (16, np.uint8(0xFF))

    def describe(renamed: list[str], added: np.dtype) -> None:
        for descriptor, old, name in zip(described, old_names, renamed, strict=True):
            if name != old:
                descriptor["name"] = text.encode(name)
        more = [extra_bytes.describe(name, added[name]) for name in added.names or ()]
        extra_bytes.store(container, np.concatenate([described, *more]))

    def extended(rows: points.Rows, new: Fields, is_first: bool) -> points.Rows:
        further = dict(new)
        labels = further.pop("classification")
        check_fits(header.point_format, "classification", labels)
        *renamed, previous = names.make_room([*old_names, "classification"], new)
        added = records.pack({previous: rows[:, column] & mask, **further})
        if is_first:
            describe(renamed, added.dtype)
        rows = records.join(rows.view(f"V{rows.shape[1]}").ravel(), added)
        rows[:, column] = rows[:, column] & ~mask | labels.astype(np.uint8)
        return rows

    rows = (extended(*part, number == 0) for number, part in enumerate(parts))
    points.write_file(
        file, container, rows, compress=container.is_compressed, octree=octree, scratch=scratch
    )


def _describe_all(container: Container, size: int) -> np.ndarray:
    """Returns descriptors for all the extra bytes, so that further ones can follow them."""
    described = extra_bytes.descriptors(container)
    if extra_bytes.size_of(described) > size:  # Some programs drop the bytes and keep the record.
        described = described[:0]
    while rest := min(size - extra_bytes.size_of(described), _MOST_RAW_BYTES):
        name = names.unused("ExtraBytes", (each.decode("latin-1") for each in described["name"]))
        described = np.concatenate([described, extra_bytes.describe(name, np.dtype(f"V{rest}"))])
    return described
