"""Converts a scan's coordinates to metres, by its coordinate system."""

from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float64

from pcnets._base.errors import UsageError, first_line
from pcnets.io import Cloud

type Unit = Literal["m", "cm", "mm", "km", "ft", "us-ft", "in", "degree"]
type Points = Float64[np.ndarray, "n 3"]

_METRES = {
    "m": 1,
    "cm": 0.01,
    "mm": 1e-3,
    "km": 1e3,
    "ft": 0.3048,
    "us-ft": 1200 / 3937,
    "in": 0.0254,
}
_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669437999014  # WGS 84

# GeoTIFF's keys, and EPSG's codes for the metre and the two feet.
_MODEL_TYPE, _LINEAR_UNITS, _VERTICAL_CRS, _VERTICAL_UNITS = 1024, 3076, 4096, 4099
_PROJECTED_MODEL, _USER_DEFINED = 1, 32767
_UNIT_CODES = {9001: _METRES["m"], 9002: _METRES["ft"], 9003: _METRES["us-ft"]}

# No scan is this much higher than wide, unless its width is in degrees.
_NEEDLE = 200


class Units(NamedTuple):
    """The metres in a unit of x and y, and of z. In degrees, x and y have none."""

    horizontal: float | None
    vertical: float
    is_geocentric: bool = False


def units_of(cloud: Cloud, default: Unit) -> Units:
    """Returns the units of a cloud's coordinate system, or else those that the user gave."""
    if stated := _stated_units(cloud.header):
        return stated
    if default == "degree" or (default == "m" and _looks_like_degrees(cloud.points)):
        return Units(None, 1.0)
    return Units(_METRES[default], _METRES[default])


def in_metres(points: Points, units: Units) -> Points:
    """Converts finite points. Degrees and geocentric coordinates get a local frame with z up."""
    if units.horizontal is None:
        if np.abs(points[:, 1]).max() > 90:
            raise UsageError("is in degrees, but its y is no latitude. Put the longitude first.")
        return np.column_stack(
            [*_projected(*np.radians(points[:, :2].T)), points[:, 2] * units.vertical]
        )
    points = points * [units.horizontal, units.horizontal, units.vertical]
    return points @ _east_north_up(np.median(points, axis=0)).T if units.is_geocentric else points


def _stated_units(header: Any) -> Units | None:
    if not hasattr(header, "parse_crs"):
        return None
    keys = {
        key.id: key.value_offset
        for record in header.vlrs.get("GeoKeyDirectoryVlr")
        for key in record.geo_keys
    }
    records = [*header.vlrs, *(header.evlrs or ())]
    if not any(record.user_id == "LASF_Projection" for record in records):
        return None
    from pyproj.exceptions import CRSError  # Only now, since it takes a moment.

    try:
        crs = header.parse_crs()
        vertical = _UNIT_CODES.get(keys.get(_VERTICAL_UNITS, 0))
        if not vertical and 1024 <= keys.get(_VERTICAL_CRS, 0) < _USER_DEFINED:
            vertical = _vertical_unit(keys[_VERTICAL_CRS])
    except CRSError as error:
        _refuse_feet(records, error)
        return None
    horizontal = _UNIT_CODES.get(keys.get(_LINEAR_UNITS, 0))
    # For a projection without a code, laspy gives the geographic system that it is based on.
    if crs is None or (crs.is_geographic and keys.get(_MODEL_TYPE) == _PROJECTED_MODEL):
        return Units(horizontal, vertical or horizontal) if horizontal else None
    first, *_, last = crs.axis_info
    if last.direction == "up" or crs.is_geocentric:
        vertical = last.unit_conversion_factor
    if crs.is_geographic:
        return Units(None, vertical or 1.0)
    horizontal = horizontal or first.unit_conversion_factor
    return Units(horizontal, vertical or horizontal, crs.is_geocentric)


def _vertical_unit(code: int) -> float | None:
    import pyproj
    from pyproj.exceptions import CRSError

    try:
        return pyproj.CRS.from_epsg(code).axis_info[-1].unit_conversion_factor
    except CRSError:  # Many files have the code of a datum there.
        return None


def _refuse_feet(records: list[Any], error: Exception) -> None:
    """Refuses a coordinate system that cannot be parsed, if its text mentions feet."""
    text = " ".join(getattr(record, "string", "") for record in records).lower()
    if "foot" in text or "feet" in text or "_ft" in text:
        raise UsageError(f"has a coordinate system in feet that is not valid: {first_line(error)}")


def _looks_like_degrees(points: Points) -> bool:
    sample = points[:: len(points) // 10_000 + 1]
    sample = sample[np.isfinite(sample).all(axis=1)]
    if not len(sample) or np.abs(sample[:, :2]).max() > 360:
        return False
    x, y, z = np.ptp(np.quantile(sample, [0.02, 0.98], axis=0), axis=0)
    return bool(min(x, y) > 0 and z > _NEEDLE * max(x, y))


def _projected(longitudes: np.ndarray, latitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns metres east and north of the south-western corner, on the ellipsoid."""
    latitude = latitudes.min()
    flattened = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    normal_radius = _EQUATOR_RADIUS / np.sqrt(flattened)
    meridian_radius = normal_radius * (1 - _ECCENTRICITY_SQUARED) / flattened
    # The short way round, for a scan that crosses the date line.
    east = (longitudes - longitudes.min() + np.pi) % (2 * np.pi) - np.pi
    return east * normal_radius * np.cos(latitudes), (latitudes - latitude) * meridian_radius


def _east_north_up(place: np.ndarray) -> Float64[np.ndarray, "3 3"]:
    up = place / [1, 1, 1 - _ECCENTRICITY_SQUARED]
    east = np.cross([0, 0, 1], up) if up[:2].any() else np.array([0.0, 1, 0])
    axes = np.array([east, np.cross(up, east), up])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)
