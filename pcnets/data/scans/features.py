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
    """LAS has room for colors, intensity and returns whether or not they were measured."""
    usual = USUAL.get(_ALIASES.get(name, name))
    if usual is None:
        return cloud.columns([[name]])
    values, is_las = usual(cloud), hasattr(cloud.header, "point_format")
    return None if values is None or (is_las and not values.any()) else values


def feature(cloud: Cloud, name: str) -> Float32[np.ndarray, "n c"]:
    """One of the usual features, or any field."""
    values = lookup(cloud, name)
    if values is None and _ALIASES.get(name, name) == "color":
        values = _nameless_colors(cloud)
    if values is None:
        raise UsageError(f"{cloud.lacks(name)} It is one of data.features, and in LAS not all 0.")
    return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32, copy=False)


def has_normals(chosen: Sequence[str]) -> bool:
    return len(scalars(chosen)) < len(chosen)


def scalars(chosen: Sequence[str]) -> list[str]:
    """The features that are scaled by statistics, and do not turn with the cloud."""
    return [name for name in chosen if _ALIASES.get(name, name) != NORMALS]


def _nameless_colors(cloud: Cloud) -> np.ndarray | None:
    """Where colors are needed, three bare columns of fractions or of bytes can be nothing else."""
    values = cloud.columns([["column_4", "column_5", "column_6"]])
    if values is None or len(cloud.fields) != 3:
        return None
    is_color = (values >= 0) & ((values <= 1) | (values <= 255) & (values % 1 == 0))
    return Cloud(cloud.points, {"colors": values}).colors if is_color.all() else None
