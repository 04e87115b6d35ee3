"""E57, the exchange format of terrestrial scanners, through the libE57Format bindings of pye57.

pye57's own `read_scan` drops invalid points and unusual fields, and cuts colors to 8 bits.
"""

import dataclasses
import importlib
from pathlib import Path
from typing import Any

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import names, records, text
from pcnets.io.cloud import Cloud, Columns

_CARTESIAN = "cartesianX", "cartesianY", "cartesianZ"
_SPHERICAL = "sphericalRange", "sphericalAzimuth", "sphericalElevation"
_COLORS = "colorRed", "colorGreen", "colorBlue"
_NORMALS = "nor:normalX", "nor:normalY", "nor:normalZ"
_INTEGERS = np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64
_POINTS_AT_ONCE = 1 << 20

type Scan = tuple[np.ndarray, dict[str, np.ndarray]]  # The points, and their fields.


def read_e57(path: Path, _: Columns) -> Cloud:
    """Reads all scans into the file's common frame. An invalid point is a row of NaN."""
    libe57 = _libe57()
    with library_parsing():
        file = libe57.ImageFile(str(path), "r")
    try:
        root = file.root()
        with library_parsing():
            nodes = list(root["data3D"]) if root.isDefined("data3D") else []
            counts = [node["points"].childCount() for node in nodes]
            has_images = root.isDefined("images2D") and len(root["images2D"]) > 0
        limits.POINTS.check(sum(counts), "by its header, it")
        omitted = ["scanner poses and metadata", *["images"] * has_images]
        scans = [
            _read_scan(file, node, number, omitted)
            for number, node in enumerate(nodes)
            if counts[number]
        ]
    finally:
        file.close()
    if not scans:
        raise UsageError("holds no points")
    points = np.concatenate([points for points, _ in scans])
    return Cloud(points, _join_fields(scans), omitted=list(dict.fromkeys(omitted)))


def for_las(cloud: Cloud) -> Cloud:
    """Adapts a cloud from an E57 file to what LAS can hold, and keeps every row.

    Invalid points are withheld, in class 0 at the lowest corner of the bounding box. An intensity
    that is not a 16-bit integer is stretched to that range, beside its `original_intensity`.
    """
    is_invalid = ~np.isfinite(cloud.points).all(axis=1)
    points = np.where(is_invalid[:, None], cloud.points[~is_invalid].min(axis=0), cloud.points)
    fields = {**cloud.fields, "withheld": is_invalid}
    fields["classification"] = np.where(is_invalid, 0, fields["classification"])
    cloud = dataclasses.replace(cloud, points=points, fields=fields)
    intensity = fields.get("intensity")
    if intensity is None or records.fits(intensity, np.uint16):
        return cloud
    is_known = np.isfinite(intensity)
    low, high = intensity.min(where=is_known, initial=0), intensity.max(where=is_known, initial=1)
    fraction = np.where(is_known, (intensity - np.float64(low)) / (float(high) - float(low)), 0)
    return cloud.with_fields({"intensity": np.round(fraction * 65535).astype(np.uint16)})


def _libe57() -> Any:
    try:
        return importlib.import_module("pye57.libe57")
    except ModuleNotFoundError as error:
        raise UsageError('is E57, which needs: pip install "pcnets[e57]"') from error


def _read_scan(file: Any, node: Any, number: int, omitted: list[str]) -> Scan:
    fields, ranges = _read_records(file, node["points"], omitted)
    if all(name in fields for name in _CARTESIAN):
        points = np.column_stack([fields.pop(name) for name in _CARTESIAN]).astype(np.float64)
        state = fields.get("cartesianInvalidState")
    elif all(name in fields for name in _SPHERICAL):
        distance, azimuth, elevation = (fields.pop(name).astype(np.float64) for name in _SPHERICAL)
        level = distance * np.cos(elevation)
        points = np.column_stack(
            [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
        )
        state = fields.get("sphericalInvalidState")
    else:
        raise UsageError(f"its scan {number} has neither Cartesian nor spherical coordinates")
    rotation, translation = _pose(node)
    points = points @ rotation.T + translation
    if state is not None:
        points[state != 0] = np.nan  # 1 is a direction without a range, and 2 is nothing.

    if all(name in fields for name in _NORMALS):
        normals = np.column_stack([fields.pop(name) for name in _NORMALS])
        fields.update(zip(names.NORMALS[0], (normals @ rotation.T).T, strict=True))
    if all(name in fields for name in _COLORS):
        for name, own in zip(_COLORS, names.COLORS[0], strict=True):
            low = _number(node, f"colorLimits/{name}Minimum", ranges[name][0])
            high = _number(node, f"colorLimits/{name}Maximum", ranges[name][1])
            values = fields.pop(name).astype(np.float64)
            low, high = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
            fields[own] = ((values - low) / (high - low or 1)).astype(np.float32)
    for flag, flagged in (
        ("isColorInvalid", names.COLORS[0]),
        ("isIntensityInvalid", ["intensity"]),
    ):
        for name in fields.keys() & flagged if flag in fields else ():
            fields[name] = np.where(fields[flag], np.float32("nan"), fields[name])
    fields[names.unused("scan", fields)] = np.full(len(points), number, np.uint32)
    return points, fields


def _read_records(
    file: Any, vector: Any, omitted: list[str]
) -> tuple[dict[str, np.ndarray], dict[str, tuple[float, float]]]:
    """Returns each numeric field of a scan, and the range that the file allows it."""
    libe57, types, ranges = _libe57(), {}, {}
    with library_parsing():
        leaves = list(libe57.StructureNode(vector.prototype()))
    for leaf in leaves:
        name = leaf.elementName()
        if isinstance(leaf, libe57.IntegerNode):
            ranges[name] = leaf.minimum(), leaf.maximum()
            types[name] = records.narrowed(np.array(ranges[name]), *_INTEGERS).dtype
        elif isinstance(leaf, libe57.ScaledIntegerNode):
            types[name], ranges[name] = np.dtype("d"), (leaf.scaledMinimum(), leaf.scaledMaximum())
        elif isinstance(leaf, libe57.FloatNode):
            types[name] = np.dtype("f" if leaf.precision() == libe57.E57_SINGLE else "d")
            ranges[name] = (leaf.minimum(), leaf.maximum()) if leaf.maximum() < 1e30 else (0, 1)
        else:
            omitted.append(name)

    size = min(vector.childCount(), _POINTS_AT_ONCE)
    # pye57 takes NumPy's `long` for 32 bits, so integers are read as `long long`.
    arrays = {name: np.empty(size, "d" if types[name].kind == "f" else "q") for name in types}
    buffers, parts, found = libe57.VectorSourceDestBuffer(), {name: [] for name in types}, 0
    with library_parsing():
        for name, array in arrays.items():
            buffers.append(libe57.SourceDestBuffer(file, name, array, size, True, True))
        reader = vector.reader(buffers)
    try:
        while True:
            with library_parsing():
                count = reader.read()
            if not count:
                break
            found += count
            for name, array in arrays.items():
                parts[name].append(array[:count].astype(types[name]))
    finally:
        reader.close()
    text.check_count(found, vector.childCount(), "points in a scan")
    return {name: np.concatenate(parts.pop(name)) for name in types}, ranges


def _number(node: Any, path: str, default: float) -> float:
    with library_parsing():
        if not node.isDefined(path):
            return default
        leaf = node[path]
        return float(leaf.scaledValue() if hasattr(leaf, "scaledValue") else leaf.value())


def _pose(node: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rotation matrix and translation from a scan's frame to the file's."""
    translation = np.array([_number(node, f"pose/translation/{axis}", 0) for axis in "xyz"])
    w, x, y, z = (_number(node, f"pose/rotation/{part}", part == "w") for part in "wxyz")
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], np.float64)
    squared_norm = w * w + x * x + y * y + z * z or 1  # Some programs write zeros for no rotation.
    return np.eye(3) + 2 * (w * cross + cross @ cross) / squared_norm, translation


def _join_fields(scans: list[Scan]) -> dict[str, np.ndarray]:
    """Joins the scans' fields. Where a scan lacks one, its points get NaN."""
    missing = np.float32("nan")
    return {
        name: np.concatenate(
            [own[name] if name in own else np.full(len(points), missing) for points, own in scans]
        )
        for name in dict.fromkeys(name for _, fields in scans for name in fields)
    }
