"""Writes a user's file again, with a label and a confidence for each point."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Int

from pcnets.io import files, formats, names
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats import table

_KEEP_THEIR_FORMAT = {".ply", ".pcd", ".las", ".laz", ".npy", ".npz"}


def labelled_name(name: Path, *, as_ply: bool) -> Path:
    """Returns the name of a file's labelled copy: its own, or a PLY's if it cannot hold labels."""
    suffix = name.suffix.lower()
    keeps_format = suffix in _KEEP_THEIR_FORMAT or formats.is_table(name)
    return name if suffix == ".ply" or (keeps_format and not as_ply) else name.with_suffix(".ply")


def write_labelled(
    file: BinaryIO,
    source: Path,
    cloud: Cloud,
    labels: Int[np.ndarray, " n"],
    confidence: Float[np.ndarray, " n"],
    *,
    colors: Callable[[], Float[np.ndarray, "n 3"]],
    as_ply: bool,
    columns: Columns,
) -> None:
    """Writes the labelled copy of `source`, in the format of `labelled_name`.

    Args:
        file: Where to write.
        source: The user's file.
        cloud: What was read from it.
        labels: One id for each point.
        confidence: The probability of each label.
        colors: Returns the labels' colors from 0 to 1, for a PLY that is colored by label.
        as_ply: Writes such a PLY whatever the source's format.
        columns: The names that `source` was read with.
    """
    target = labelled_name(source, as_ply=as_ply)
    is_las = target.suffix.lower() in (".las", ".laz")
    new = {"classification" if is_las else "label": labels, "confidence": confidence}
    if formats.is_table(target):
        table.append_columns(source, file, new, columns)
        return
    if target.suffix.lower() == ".ply" and (as_ply or source.suffix.lower() != ".ply"):
        new |= dict(zip(names.COLORS[0], np.round(colors() * 255).astype(np.uint8).T, strict=True))
    files.write_to(file, target, cloud.with_fields(new))
