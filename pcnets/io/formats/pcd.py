"""The Point Cloud Library's format, through pypcd4."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import names, records, text
from pcnets.io.cloud import Cloud, Columns

_MOST_COLUMNS = 1 << 14
_PADDING = "#$%&~~"  # How pypcd4 begins the name of a field `_`.


def read_pcd(path: Path, _: Columns) -> Cloud:
    import pypcd4

    with text.opened(path) as file:
        lines = text.uncommented(file)
        header = []
        for _number, line in itertools.islice(lines, 10):
            header += [] if line.startswith("VERSION") else [line]  # pypcd4 knows only 0.7.
            if line.startswith("DATA"):
                break
        else:
            raise UsageError("does not begin with a whole PCD header")
        with library_parsing():
            metadata = pypcd4.MetaData.parse_header(header)
        if sum(metadata.count) > _MOST_COLUMNS:
            raise UsageError(f"claims {sum(metadata.count):,} values for each point")
        limits.POINTS.check(metadata.points, "by its header, it")
        if metadata.data == pypcd4.Encoding.ASCII:
            with library_parsing():
                stated = metadata.build_dtype()
            fields = _from_text(lines, stated)
        else:
            if metadata.points > 100 * path.stat().st_size:  # More than LZF could have packed.
                raise UsageError(f"is too short for the {metadata.points:,} points that it claims")
            old_version = re.compile(rb"^VERSION.*\n", re.MULTILINE)
            content: Any = io.BytesIO(old_version.sub(b"", path.read_bytes(), count=1))
            with library_parsing():
                table = pypcd4.PointCloud.from_fileobj(content).pc_data
            fields = {name: table[name] for name in table.dtype.names or ()}
    kept = {name: values for name, values in fields.items() if not name.startswith(_PADDING)}
    cloud = Cloud.from_fields(kept, header=metadata)
    text.check_count(len(cloud.points), metadata.points, "points")
    return cloud


def write_pcd(file: BinaryIO, cloud: Cloud) -> None:
    """A cloud that came from a PCD file keeps its rows and columns, and its viewpoint."""
    import pypcd4

    table = records.of(cloud)
    columns = table.dtype.names or ()
    written = pypcd4.PointCloud.from_points(
        [table[name] for name in columns], columns, [table.dtype[name] for name in columns]
    )
    if isinstance(cloud.header, pypcd4.MetaData) and cloud.header.points == len(table):
        for key in ("width", "height", "viewpoint"):
            setattr(written.metadata, key, getattr(cloud.header, key))
    written.save(file)


def _from_text(lines: Iterator[text.Line], stated: np.dtype) -> dict[str, np.ndarray]:
    """pypcd4 would round map coordinates to float32, and stop at a doubled space."""
    columns = stated.names or ()
    table = text.numbers(lines, [(name, np.float64) for name in columns])
    fields = {name: records.narrowed(table[name], stated[name]) for name in columns}
    for name in names.find(columns, names.PACKED_COLORS) or ():
        is_opaque_integer = ((table[name] >= 0xFF000000) & (table[name] < 2**32)).all()
        fields[name] = table[name].astype(np.uint32 if is_opaque_integer else stated[name])
    return fields
