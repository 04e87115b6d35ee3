"""The fields that a sensor measures, as the inputs of a network."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Float32, Int

from pcnets.io import Cloud, names

type Used = Bool[np.ndarray, " n"]  # Which of a cloud's points to take.

COLOR, NORMALS, INTENSITY_RANK, RETURNS = "color", "normals", "intensity_rank", "returns"

_ALIASES = dict.fromkeys(("colour", "colors", "colours", "rgb"), COLOR) | {"normal": NORMALS}
_WIDTHS = {COLOR: 3, NORMALS: 3, RETURNS: 2}
# LAS has room for these whether or not they were measured.
_ZERO_IF_ABSENT = {COLOR, "intensity", "return_number", "number_of_returns"}
_MOST_PAINTS = 1024


def lookup(cloud: Cloud, name: str, used: Used) -> Float32[np.ndarray, "m c"] | None:
    """Returns a feature's columns, with NaN where a point has no value, or None if all lack it."""
    name = _ALIASES.get(name, name)
    values = USUAL[name](cloud, used) if name in USUAL else _field(cloud, name, used)
    if values is None or (name in _ZERO_IF_ABSENT and is_las(cloud) and not values.any()):
        return None
    return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32, copy=False)


def required(cloud: Cloud, name: str, used: Used) -> Float32[np.ndarray, "m c"] | None:
    """Returns `lookup` for a feature that was asked for, which unnamed columns may be too."""
    values = lookup(cloud, name, used)
    if values is None and _ALIASES.get(name, name) == COLOR:
        return lookup(_with_unnamed_colors(cloud), COLOR, used)
    return values


def width(name: str) -> int:
    """Returns a feature's number of columns."""
    return _WIDTHS.get(_ALIASES.get(name, name), 1)


def has_normals(chosen: Sequence[str]) -> bool:
    return len(scalars(chosen)) < len(chosen)


def scalars(chosen: Sequence[str]) -> list[str]:
    """Returns the features that are standardised and do not rotate: all but the normals."""
    return [name for name in chosen if _ALIASES.get(name, name) != NORMALS]


def is_las(cloud: Cloud) -> bool:
    return hasattr(cloud.header, "point_format")


def is_no_data(cloud: Cloud, field: str) -> Bool[np.ndarray, " n"]:
    """Marks the points whose field has the value that a LAS file reserves for "no data"."""
    values = cloud.fields[field]
    for record in cloud.header.vlrs.get("ExtraBytesVlr") if is_las(cloud) else ():
        for each in record.extra_bytes_structs:
            if each.format_name() == field and each.data_type and each.no_data is not None:
                scale, offset = each.scale, each.offset  # The value is stated before these apply.
                reserved = each.no_data[0] * (1 if scale is None else scale[0])
                return values == (reserved if offset is None else reserved + offset[0])
    return np.zeros(len(values), bool)


def is_painted(colors: Float[np.ndarray, "n 3"], labels: Int[np.ndarray, " n"]) -> bool:
    """Returns whether colors are a palette that gives the labels away."""
    codes = np.round(np.nan_to_num(colors) * 255).astype(np.int64) @ [1, 1 << 8, 1 << 16]
    paints, paint_of = np.unique(codes, return_inverse=True)
    classes, class_of = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or len(paints) > min(_MOST_PAINTS, len(codes) // 20):
        return False
    counts = np.bincount(paint_of * len(classes) + class_of, minlength=len(paints) * len(classes))
    counts = counts.reshape(len(paints), len(classes))
    # Against the errors of always guessing the commonest class, which may be few as well.
    missed, by_guessing = len(codes) - counts.max(axis=1).sum(), len(codes) - counts.sum(0).max()
    return bool(missed < 0.1 * by_guessing)


def _field(cloud: Cloud, name: str, used: Used) -> np.ndarray | None:
    found = names.find(cloud.fields, names.INTENSITY if name == "intensity" else [[name]])
    values = cloud.columns([found]) if found else None
    if not found or values is None:
        return None
    return np.where(is_no_data(cloud, found[0])[:, None], np.nan, values)[used]


def _intensity_rank(cloud: Cloud, used: Used) -> np.ndarray | None:
    """Returns the share of the points that are darker, which is the same for any sensor's scale."""
    if INTENSITY_RANK in cloud.fields:  # A part of a larger survey has its ranks within that.
        return _field(cloud, INTENSITY_RANK, used)
    values = _field(cloud, "intensity", used)
    if values is None:
        return None
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    return ranks(values, levels, counts) if len(levels) > 1 else None


def ranks(values: np.ndarray, levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns each value's mid-rank from 0 to 1, among sorted `levels` that occur so often."""
    shares = np.append((counts.cumsum() - counts / 2) / counts.sum(), np.nan)
    return np.where(np.isfinite(values), shares[levels.searchsorted(values)], np.nan)


def _returns(cloud: Cloud, used: Used) -> np.ndarray | None:
    """Returns whether each echo is its pulse's last, and whether it is one of several."""
    number, total = (_field(cloud, name, used) for name in ("return_number", "number_of_returns"))
    if number is None or total is None or not (total > 1).any():
        return None
    return np.where(total > 0, np.hstack([number >= total, total > 1]), np.nan)


def _with_unnamed_colors(cloud: Cloud) -> Cloud:
    """Takes three unnamed columns for colors, if they hold fractions or bytes."""
    values = cloud.columns([["column_4", "column_5", "column_6"]])
    if values is None or len(cloud.fields) != 3:
        return cloud
    is_color = (values >= 0) & ((values <= 1) | (values <= 255) & (values % 1 == 0))
    return Cloud(cloud.points, {"colors": values}) if is_color.all() else cloud


# What becomes a feature by default. Any other field could be an id, a time or an old label.
USUAL: dict[str, Callable[[Cloud, Used], np.ndarray | None]] = {
    COLOR: lambda cloud, used: None if (found := cloud.colors) is None else found[used],
    NORMALS: lambda cloud, used: None if (found := cloud.normals) is None else found[used],
    INTENSITY_RANK: _intensity_rank,
    RETURNS: _returns,
}
