"""A scan's fields as the inputs of a network."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float32

from pcnets._base.errors import UsageError
from pcnets.io import Cloud, names

NORMALS = "normals"

# What becomes a feature by default. Any other field could be an id, a time or an old label.
USUAL: dict[str, Callable[[Cloud], np.ndarray | None]] = {
    "color": lambda cloud: cloud.colors,
    NORMALS: lambda cloud: cloud.normals,
    "intensity": lambda cloud: cloud.columns(names.INTENSITY),
    "return_number": lambda cloud: cloud.columns([["return_number"]]),
    "number_of_returns": lambda cloud: cloud.columns([["number_of_returns"]]),
}
_ALIASES = dict.fromkeys(("colour", "colors", "colours", "rgb"), "color") | {"normal": NORMALS}


def lookup(cloud: Cloud, name: str) -> np.ndarray | None:
    """Returns a feature's columns, or None if the cloud lacks them."""
    usual = USUAL.get(_ALIASES.get(name, name))
    if usual is None:
        return cloud.columns([[name]])
    values, is_las = usual(cloud), hasattr(cloud.header, "point_format")
    # LAS has room for colors, intensity and returns whether or not they were measured.
    return None if values is None or (is_las and not values.any()) else values


def feature(cloud: Cloud, name: str) -> Float32[np.ndarray, "n c"]:
    """Returns one of the usual features or any field, with NaN where a value is not usable."""
    values = lookup(cloud, name)
    if values is None and _ALIASES.get(name, name) == "color":
        values = _nameless_colors(cloud)
    if values is None:
        raise UsageError(f"{cloud.lacks(name)} It is one of data.features, and in LAS not all 0.")
    return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32, copy=False)


def has_normals(chosen: Sequence[str]) -> bool:
    return len(scalars(chosen)) < len(chosen)


def scalars(chosen: Sequence[str]) -> list[str]:
    """Returns the features that are standardised and do not rotate: all but the normals."""
    return [name for name in chosen if _ALIASES.get(name, name) != NORMALS]


def _nameless_colors(cloud: Cloud) -> np.ndarray | None:
    """Returns three unnamed columns as colors, if they hold fractions or bytes."""
    values = cloud.columns([["column_4", "column_5", "column_6"]])
    if values is None or len(cloud.fields) != 3:
        return None
    is_color = (values >= 0) & ((values <= 1) | (values <= 255) & (values % 1 == 0))
    return Cloud(cloud.points, {"colors": values}).colors if is_color.all() else None
