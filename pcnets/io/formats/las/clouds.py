"""Converts between a LAS file and a cloud, through laspy."""

import copy
import dataclasses
import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import names, records
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.las import extra_bytes, points
from pcnets.io.formats.las.container import Container, Record

_COORDINATES = "X", "Y", "Z"
_LONGEST_NAME = 32
_MIN_AND_MAX = np.uint8(0b110)  # Among the options of an extra field.


def read_las(path: Path, _: Columns) -> Cloud:
    """Reads every dimension as a field. The cloud's header is a `laspy.LasHeader`."""
    with path.open("rb") as file:
        container = Container.read(file)
        header = parse_header(container)
        return to_cloud(container, header, points.read_points(file, container))


def to_cloud(container: Container, header: Any, rows: points.Rows) -> Cloud:
    """Interprets some or all of a file's point records."""
    import laspy

    wanted = [name for name in header.point_format.dimension_names if name not in _COORDINATES]
    with library_parsing():
        packed = laspy.PackedPointRecord.from_buffer(rows, header.point_format)
        data = laspy.LasData(header, packed)
        fields = {name: np.asarray(data[name]) for name in wanted}
    omitted = ["waveforms"] if container["waveform_start"] and container.gap else []
    return Cloud(data.xyz, fields, header=header, omitted=omitted, packed=rows)


def write_las(file: BinaryIO, cloud: Cloud, *, compress: bool) -> None:
    """Writes LAS 1.4, or keeps the version, scale, offset and records of a cloud's LAS header."""
    import laspy

    if not np.isfinite(cloud.points).all():
        raise UsageError("LAS cannot hold points that are not finite")
    if isinstance(cloud.header, laspy.LasHeader):
        header, fields = _reused_header(cloud), dict(cloud.fields)
    else:
        header = _new_header(cloud)
        fields = _standard_fields(cloud, header)
    minor_version = header.version.minor
    if minor_version == 0:  # laspy does not write 1.0, whose layout is that of 1.1.
        header.version = laspy.header.Version(1, 1)

    fields = _add_dimensions(header, fields)
    data: Any = laspy.LasData(
        header, laspy.ScaleAwarePointRecord.zeros(len(cloud.points), header=header)
    )
    try:
        data.xyz = cloud.points
    except OverflowError:
        raise UsageError("has points beyond the range of its header's scale and offset") from None
    for name, values in fields.items():
        if name in data.points.array.dtype.names:
            data.points.array[name] = values
        else:  # It is some of a byte's bits.
            data[name] = values.astype(np.uint8)

    plain = io.BytesIO()
    with laspy.LasWriter(plain, header, closefd=False, encoding_errors="ignore") as writer:
        writer.write_points(data.points)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
    container = Container.read(plain)
    container["minor_version"] = minor_version
    if len(described := extra_bytes.descriptors(container)):
        # laspy takes the minimum and maximum of an extra field from the first point alone.
        described["options"][described["data_type"] != 0] &= ~_MIN_AND_MAX
        extra_bytes.store(container, described)
    rows = data.points.array.view(np.uint8).reshape(len(cloud.points), -1)
    points.write_file(file, container, [rows], compress=compress, octree=[])


def check_fits(point_format: Any, name: str, values: np.ndarray) -> None:
    """Refuses values that one of a point format's dimensions would change."""
    dimension = point_format.dimension_by_name(name)
    subject = f"the {name} of LAS point format {point_format.id}"
    if dimension.dtype and dimension.dtype.base.kind == "f":
        if values.dtype.kind in "iu" and not records.fits(values, dimension.dtype.base):
            raise UsageError(f"{subject} would round these integers. Give them another name.")
        return
    bounds = np.iinfo(dimension.dtype.base) if dimension.dtype else dimension
    is_bad = (values < bounds.min) | (values > bounds.max)
    if values.dtype.kind == "f":
        is_bad |= values % 1 != 0
    if is_bad.any():
        raise UsageError(
            f"{subject} holds integers from {bounds.min} to {bounds.max}, and not "
            f"{values[is_bad][0]}. PLY holds any number."
        )


def parse_header(container: Container) -> Any:
    """Returns laspy's header. It refuses names that are not UTF-8, so those get question marks."""
    import laspy

    if not container.point_count:
        raise UsageError("holds no points")

    def readable(name: bytes) -> bytes:
        return name.decode(errors="surrogateescape").encode(errors="replace")

    def cleaned(group: list[Record]) -> list[Record]:
        kept = (record for record in group if record.key != points.LASZIP)
        return [record._replace(user_id=readable(record.user_id)) for record in kept]

    vlrs, evlrs = cleaned(container.vlrs), cleaned(container.evlrs)
    clean = dataclasses.replace(container, header=container.header.copy(), vlrs=vlrs, evlrs=evlrs)
    if len(described := extra_bytes.descriptors(clean)):
        for key in ("name", "description"):
            described[key] = list(map(readable, described[key]))
        extra_bytes.store(clean, described)
    clean.move_end_of_points(len(clean.before_points()))
    clean["evlr_count"], clean["waveform_start"] = len(evlrs), container["waveform_start"]
    content = io.BytesIO(clean.before_points() + clean.after_points())
    with library_parsing():
        header = laspy.LasHeader.read_from(content, read_evlrs=True)
    header.offset_to_point_data = container["points_start"]
    header.start_of_first_evlr = container["evlr_start"]
    return header


def _reused_header(cloud: Cloud) -> Any:
    header, fields = copy.deepcopy(cloud.header), cloud.fields
    header.start_of_waveform_data_packet_record = 0
    for group in filter(None, (header.vlrs, header.evlrs)):  # COPC indexes the old file's bytes.
        group[:] = [record for record in group if record.user_id != "copc"]
    extra = header.point_format.extra_dimension_names
    if moved := [name for name in extra if name not in fields or f"original_{name}" in fields]:
        header.remove_extra_dims(moved)
    return header


def _new_header(cloud: Cloud) -> Any:
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=6 if cloud.colors is None else 7)
    header.global_encoding.wkt = True  # Required with point formats 6 to 10.
    header.offsets = np.floor(cloud.points.min(axis=0))
    extent = (cloud.points - header.offsets).max()
    header.scales = np.full(3, 10 ** np.ceil(np.log10(max(extent, 1) / 2e9)))
    return header


def _standard_fields(cloud: Cloud, header: Any) -> dict[str, np.ndarray]:
    """Returns the fields with LAS's names and color range, and with valid return numbers."""
    fields, colors = dict(cloud.fields), cloud.colors
    for standard in set(header.point_format.dimension_names) - {*fields, *_COORDINATES}:
        for name in names.find(fields, [[standard]]) or ():
            fields[standard] = fields.pop(name)
    if colors is not None:
        for name in names.find(fields, [*names.COLORS, *names.PACKED_COLORS]) or ():
            del fields[name]
        fields.update(zip(names.COLORS[0], np.round(np.nan_to_num(colors.T) * 65535), strict=True))
    fields.setdefault("return_number", np.ones(len(cloud.points), np.uint8))
    fields.setdefault("number_of_returns", np.maximum(fields["return_number"], 1))
    return fields


def _add_dimensions(header: Any, fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Gives each field a dimension of the point format, and returns the values to store in it."""
    import laspy

    point_format = header.point_format
    known = set(point_format.dimension_names) - set(_COORDINATES)
    placed = {name: values for name, values in fields.items() if name in known}
    for name, values in placed.items():
        if (dimension := point_format.dimension_by_name(name)).is_scaled:
            values = (values - dimension.offsets) / dimension.scales
            placed[name] = values if dimension.dtype.base.kind == "f" else np.round(values)
        check_fits(point_format, name, placed[name])
    others = {name: values for name, values in fields.items() if name not in known}
    vectors = {
        name: others.pop(name) for name in list(others) if others[name].shape[1:] in [(2,), (3,)]
    }
    for name, values in (records.flatten(others) | vectors).items():
        name = names.unused(name, [*point_format.dimension_names, *point_format.dtype().names])
        if not 0 < len(name.encode(errors="replace")) <= _LONGEST_NAME:
            raise UsageError(f"LAS holds names of 1 to {_LONGEST_NAME} bytes, and not {name!r}")
        name, values = name.encode(errors="replace").decode(), records.widened(values)
        header.add_extra_dim(
            laspy.ExtraBytesParams(name, np.dtype((values.dtype, values.shape[1:])))
        )
        placed[name] = values
    return placed
