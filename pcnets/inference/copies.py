"""Writes the labelled copy of a file that is in memory."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Int

from pcnets import io
from pcnets.plot.colors import colors_of

type Fill = Callable[[BinaryIO], None]  # Writes a labelled copy into an open file.


def write_whole(
    source: Path,
    cloud: io.Cloud,
    labels: Int[np.ndarray, " n"],
    confidence: Float[np.ndarray, " n"],
    ids: Int[np.ndarray, " classes"],
    as_ply: bool,
    columns: io.Columns,
    file: BinaryIO,
) -> None:
    """Calls `io.write_labelled`, with a color for each of the model's `ids`."""
    colors = functools.partial(colors_of, labels, ids)
    io.write_labelled(
        file, source, cloud, labels, confidence, colors=colors, as_ply=as_ply, columns=columns
    )
