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
_FEW_VALUES, _BY_CHANCE = 100, 1e-4
_LIDAR = "x", "y", "z", "intensity", "ring"


def read_bin(path: Path, columns: Columns) -> Cloud:
    """Reads a file. KITTI's have four columns, and those of nuScenes five."""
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
    """Writes x, y, z and intensity, which is 0 if the cloud has none."""
    intensity = cloud.columns(names.INTENSITY)
    fourth = np.zeros(len(cloud.points)) if intensity is None else intensity
    file.write(np.column_stack([cloud.points, fourth]).astype("<f4").tobytes())


def _width(values: np.ndarray) -> int:
    """Returns the number of columns at which they differ most, as coordinates and intensity do."""
    sample = np.nan_to_num(values[:_SAMPLED_VALUES], posinf=0, neginf=0)

    def contrast(width: int) -> float:
        table = sample[: len(sample) // width * width].reshape(-1, width)
        table = np.stack([np.arcsinh(table), np.log(np.abs(table) + 1e-3)])
        between, within = table.mean(axis=1).var(axis=1, ddof=1), table.var(axis=1).mean(axis=1)
        return (len(table[0]) * between / (within + 1e-12)).max()

    fitting = [width for width in (4, 3) if len(values) % width == 0]
    widths, is_small = list(range(3, 9)), len(values) < _FEW_VALUES
    if is_small:  # Too few to tell a file that is cut short, or to compare columns of a few rows.
        widths = [
            width for width in widths if len(values) % width == 0 and len(values) >= 3 * width
        ]
    clear = _CLEAR_CONTRAST * (2 if is_small else 1)  # Chance plays a larger part in a few rows.
    if widths and contrast(best := max(widths, key=contrast)) > clear:
        return best
    if is_small and len(fitting) < 2:
        return (*fitting, 4)[0]
    if is_small:
        is_fraction = (sample >= 0) & (sample <= 1)  # As KITTI's intensity is.
        if is_fraction[3::4].all() and is_fraction.mean() ** (len(values) // 4) < _BY_CHANCE:
            return 4
    elif len(fitting) == 1 or (3 in fitting and (sample[3::4] < 0).any()):
        return fitting[-1]
    raise UsageError(f"does not show how many columns it has. {NAME_THE_COLUMNS}")


def _named_width(values: np.ndarray, columns: Sequence[str]) -> int:
    """Returns the number of columns. A file to label may lack the label column of training."""
    for index, name in enumerate(columns):
        if names.plain(name) in names.LABELS:
            has_labels = (
                len(values) % len(columns) == 0 and not (values[index :: len(columns)] % 1).any()
            )
            return len(columns) - (not has_labels)
    return len(columns)


def _is_text(values: np.ndarray) -> bool:
    start = values[:64].tobytes()
    return len(start) >= 16 and start.isascii() and b"\0" not in start
