"""LAS and LAZ, through laspy."""

import copy
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import names, text
from pcnets.io.cloud import Cloud, Columns

_POINTS_AT_ONCE = 1 << 20
_RECORD_HEADER_BYTES = 54
_COORDINATES = "X", "Y", "Z"


def read_las(path: Path, _: Columns) -> Cloud:
    import laspy

    _check_record_counts(path)
    with library_parsing(), laspy.open(path) as reader:
        header = reader.header
        if not header.are_points_compressed:
            room = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
            text.check_count(min(max(room, 0), header.point_count), header.point_count, "points")
        limits.POINTS.check(header.point_count)
        # In parts, so that memory follows the points that there are, and not those claimed.
        parts = [part.array for part in reader.chunk_iterator(_POINTS_AT_ONCE)]
    if not parts:
        raise UsageError("holds no points")
    record = laspy.PackedPointRecord(np.concatenate(parts), header.point_format)
    data = laspy.LasData(header, record)
    wanted = [name for name in header.point_format.dimension_names if name not in _COORDINATES]
    return Cloud(data.xyz, {name: np.asarray(data[name]) for name in wanted}, header=header)


def write_las(file: BinaryIO, cloud: Cloud, *, compress: bool) -> None:
    """A cloud that came from a LAS file keeps its version, scale, offset and coordinate system."""
    import laspy

    if not np.isfinite(cloud.points).all():
        raise UsageError("LAS cannot hold points that are not finite")
    fields = dict(cloud.fields)
    if isinstance(cloud.header, laspy.LasHeader):
        header = copy.deepcopy(cloud.header)
        for records in filter(None, (header.vlrs, header.evlrs)):  # An index of the old bytes.
            records[:] = [record for record in records if record.user_id != "copc"]
        extra = header.point_format.extra_dimension_names
        if moved := [name for name in extra if name not in fields or f"original_{name}" in fields]:
            header.remove_extra_dims(moved)
    else:
        header, colors = _new_header(cloud), cloud.colors
        for standard in set(header.point_format.dimension_names) - {*fields, *_COORDINATES}:
            for name in names.find(fields, [[standard]]) or ():
                fields[standard] = fields.pop(name)
        if colors is not None:
            for name in names.find(fields, [*names.COLORS, *names.PACKED_COLORS]) or ():
                del fields[name]
            fields.update(zip(names.COLORS[0], np.round(colors.T * 65535), strict=True))

    for name, values in list(fields.items()):
        if name in header.point_format.dimension_names:
            _check_range(header, name, values)
        else:
            kind = np.dtype((np.uint8 if values.dtype == bool else values.dtype, values.shape[1:]))
            header.add_extra_dim(laspy.ExtraBytesParams(name, kind))
    data = laspy.LasData(
        header, laspy.ScaleAwarePointRecord.zeros(len(cloud.points), header=header)
    )
    data.xyz = cloud.points
    for name, values in fields.items():
        dimension = header.point_format.dimension_by_name(name)
        data[name] = (
            values if dimension.is_scaled else values.astype(np.dtype(dimension.dtype or "u1").base)
        )
    data.write(file, do_compress=compress)


def _new_header(cloud: Cloud) -> Any:
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=6 if cloud.colors is None else 7)
    header.offsets = np.floor(cloud.points.min(axis=0))
    extent = (cloud.points - header.offsets).max()
    header.scales = np.full(3, 10 ** np.ceil(np.log10(max(extent, 1) / 2e9)))
    return header


def _check_range(header: Any, name: str, values: np.ndarray) -> None:
    dimension = header.point_format.dimension_by_name(name)
    if dimension.is_scaled or (dimension.dtype and dimension.dtype.kind not in "iu"):
        return
    if len(bad := values[(values < dimension.min) | (values > dimension.max) | (values % 1 != 0)]):
        raise UsageError(
            f"the {name} of LAS point format {header.point_format.id} holds integers from "
            f"{dimension.min} to {dimension.max}, and not {bad[0]}. PLY holds any number."
        )


def _check_record_counts(path: Path) -> None:
    """laspy would try to read billions of header records from a small file."""
    with path.open("rb") as file:
        start = file.read(247).ljust(247, b"\0")
    if not start.startswith(b"LASF"):
        raise UsageError("does not begin with a LAS header")
    offset, records = struct.unpack_from("<II", start, 96)
    records += struct.unpack_from("<I", start, 243)[0] if start[25] >= 4 else 0
    if max(offset, records * _RECORD_HEADER_BYTES) > path.stat().st_size:
        raise UsageError("is shorter than its header says")
