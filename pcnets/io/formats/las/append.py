"""Copies a LAS file with a new classification and further fields."""

from typing import BinaryIO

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

    further = dict(new)
    labels = further.pop("classification")
    check_fits(original.cloud.header.point_format, "classification", labels)
    # In formats 0 to 5 the class shares its byte with three flags.
    column, mask = (15, np.uint8(0x1F)) if container.point_format < 6 else (16, np.uint8(0xFF))

    described = _describe_all(container, rows.shape[1] - points.base_size(container))
    old_names = [
        name.partition(b"\0")[0].decode(errors="surrogateescape") for name in described["name"]
    ]
    *renamed, previous = names.make_room([*old_names, "classification"], new)
    for descriptor, old, name in zip(described, old_names, renamed, strict=True):
        if name != old:
            descriptor["name"] = text.encode(name)
    added = records.pack({previous: rows[:, column] & mask, **further})
    more = [extra_bytes.describe(name, added.dtype[name]) for name in added.dtype.names or ()]
    extra_bytes.store(container, np.concatenate([described, *more]))

    rows = records.join(rows.view(f"V{rows.shape[1]}").ravel(), added)
    rows[:, column] = rows[:, column] & ~mask | labels.astype(np.uint8)
    points.write_file(file, container, rows, compress=container.is_compressed, octree=octree)


def _describe_all(container: Container, size: int) -> np.ndarray:
    """Returns descriptors for all the extra bytes, so that further ones can follow them."""
    described = extra_bytes.descriptors(container)
    if extra_bytes.size_of(described) > size:  # Some programs drop the bytes and keep the record.
        described = described[:0]
    while rest := min(size - extra_bytes.size_of(described), _MOST_RAW_BYTES):
        name = names.unused("ExtraBytes", (each.decode("latin-1") for each in described["name"]))
        described = np.concatenate([described, extra_bytes.describe(name, np.dtype(f"V{rest}"))])
    return described
