"""Rows of float32 without a header, as in the `.bin` files of KITTI and nuScenes."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError
from pcnets.io import names
from pcnets.io.cloud import NAME_THE_COLUMNS, Cloud, Columns

_SAMPLED_VALUES, _CLEAR_CONTRAST = 1 << 18, 15
_LIDAR = "x", "y", "z", "intensity", "ring"


def read_bin(path: Path, columns: Columns) -> Cloud:
    """Rows of float32 with no header. KITTI's have four columns, and nuScenes' five."""
    if path.stat().st_size % 4:
        raise UsageError("is cut short, or does not hold float32 numbers")
    limits.POINTS.check(path.stat().st_size // (4 * len(columns or _LIDAR[:4])))
    values = np.fromfile(path, "<f4")
    if np.any(np.abs(values[np.isfinite(values)]) > 1e9) or _is_text(values):
        raise UsageError("does not hold float32 coordinates")
    width = _width(values) if columns is None else _named_width(values, columns)
    if len(values) % width:
        raise UsageError(f"is cut short, or has not {width} columns. {NAME_THE_COLUMNS}")
    usual = _LIDAR[:width] if width <= len(_LIDAR) else None
    return Cloud.from_columns(list(values.reshape(-1, width).T), columns or usual)


def write_bin(file: BinaryIO, cloud: Cloud) -> None:
    intensity = cloud.columns(names.INTENSITY)
    fourth = np.zeros(len(cloud.points)) if intensity is None else intensity
    file.write(np.column_stack([cloud.points, fourth]).astype("<f4").tobytes())


def _width(values: np.ndarray) -> int:
    """The one at which the columns differ most from each other, as coordinates and intensity do."""
    sample = np.nan_to_num(values[:_SAMPLED_VALUES], posinf=0, neginf=0)

    def contrast(width: int) -> float:
        table = sample[: len(sample) // width * width].reshape(-1, width)
        table = np.stack([np.arcsinh(table), np.log(np.abs(table) + 1e-3)])
        between, within = table.mean(axis=1).var(axis=1, ddof=1), table.var(axis=1).mean(axis=1)
        return (len(table[0]) * between / (within + 1e-12)).max()

    fitting = [width for width in (4, 3) if len(values) % width == 0]
    if len(values) < 100:
        return (*fitting, 4)[0]
    if contrast(best := max(range(3, 9), key=contrast)) > _CLEAR_CONTRAST:
        return best
    if len(fitting) == 1 or (3 in fitting and (sample[3::4] < 0).any()):
        return fitting[-1]
    raise UsageError(f"does not show how many columns it has. {NAME_THE_COLUMNS}")


def _named_width(values: np.ndarray, columns: Sequence[str]) -> int:
    """A file to label lacks the column of whole numbers that training had."""
    for place, name in enumerate(columns):
        if names.plain(name) in names.LABELS:
            has_labels = (
                len(values) % len(columns) == 0 and not (values[place :: len(columns)] % 1).any()
            )
            return len(columns) - (not has_labels)
    return len(columns)


def _is_text(values: np.ndarray) -> bool:
    start = values[:64].tobytes()
    return len(start) >= 16 and start.isascii() and b"\0" not in start
