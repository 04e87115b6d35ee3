"""Where a file lies on the map, found as cheaply as its format allows."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float64

from pcnets import io
from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets.data.coordinates import finite_rows, to_z_up
from pcnets.data.scans import units
from pcnets.data.settings import ScanSettings
from pcnets.io.formats import format_of
from pcnets.io.formats.las import Stream

_METRES_IN_A_DEGREE = 111_320  # Of latitude. Away from the equator, one of longitude has fewer.


class Frame(NamedTuple):
    """What the tiles of one map have in common.

    Attributes:
        key: A hash of the coordinate system, the units and the fields.
        up_axis: The axis that is most nearly vertical.
        voxel: The model's voxel size, in the file's horizontal unit.
        is_in_degrees: Whether that unit is the degree.
    """

    key: str
    up_axis: Any
    voxel: float
    is_in_degrees: bool

    def on_map(self, points: Float64[np.ndarray, "n 3"]) -> Float64[np.ndarray, "n 2"]:
        """Returns the places of points as seen from above, in voxels."""
        return to_z_up(points, self.up_axis)[:, :2] / self.voxel


class Footprint(NamedTuple):
    """A file's frame, its number of points, and its lowest and highest corner on the map."""

    frame: Frame
    points: int
    box: list[list[float]]


def footprint_of(path: Path, settings: ScanSettings) -> Footprint:
    """Reads a file's header if that is enough, and else the whole file, once for its content."""
    if open_stream := format_of(path).stream:
        return _of_stream(open_stream(path), settings)
    read_with = settings.columns, settings.unit, settings.up_axis, settings.voxel_size
    key = storage.digest(storage.identity(path), read_with)
    frame, *rest = storage.cached_json("footprints", key, lambda: _of_whole(path, settings))
    return Footprint(Frame(*frame), *rest)


def _of_stream(stream: Stream, settings: ScanSettings) -> Footprint:
    blank = stream.blank()
    corners = np.nan_to_num(stream.corners, posinf=0, neginf=0).clip(-1e30, 1e30)
    # Without a coordinate system, only the points can show that they are in degrees.
    may_be_degrees = np.abs(corners[:, :2]).max() <= 360
    sample = next(stream.parts()) if may_be_degrees else blank
    return _footprint(sample, stream.count, corners, settings)


def _of_whole(path: Path, settings: ScanSettings) -> Footprint:
    cloud = io.read(path, columns=settings.columns)
    if cloud.points.shape[1] != 3:
        raise UsageError("is not a scan")
    points = cloud.points[finite_rows(cloud)]
    corners = np.array([points.min(axis=0), points.max(axis=0)])
    return _footprint(cloud, len(cloud.points), corners, settings)


def _footprint(
    sample: io.Cloud, count: int, corners: Float64[np.ndarray, "2 3"], settings: ScanSettings
) -> Footprint:
    found = units.units_of(sample, settings.unit) if settings.unit else units.Units(1, 1)
    up_axis = "xyz"[np.abs(corners[0]).argmax()] if found.is_geocentric else settings.up_axis
    fields = sorted(
        (name, values.shape[1:], values.dtype.kind in "fiub")
        for name, values in sample.fields.items()
    )
    key = storage.digest(_coordinate_system(sample.header), tuple(found), fields)
    voxel = (settings.voxel_size or 1) / (found.horizontal or _METRES_IN_A_DEGREE)
    frame = Frame(key, up_axis, voxel, found.horizontal is None)
    return Footprint(frame, count, np.sort(frame.on_map(corners), axis=0).tolist())


def _coordinate_system(header: Any) -> list[bytes]:
    records = [*getattr(header, "vlrs", ()), *(getattr(header, "evlrs", None) or ())]
    return sorted(
        bytes(record.record_data_bytes())
        for record in records
        if record.user_id == "LASF_Projection"
    )
