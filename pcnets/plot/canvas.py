"""Figures that need no window and leave pyplot alone, and the view that clouds are drawn from."""

import io
import warnings
from typing import Any

import numpy as np
from jaxtyping import Float

_AZIMUTH, _ELEVATION = np.radians([-35, 25])
_LONGEST_TEXT = 44


def panels(count: int, columns: int, width: float, height: float) -> tuple[Any, list[Any]]:
    """A figure with so many axes, each of that size in inches."""
    from matplotlib.figure import Figure

    class Picture(Figure):
        def _repr_png_(self) -> bytes:
            return png(self)

    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Picture((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def png(figure: Any) -> bytes:
    """A figure as the bytes of a PNG file."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name in another script.
        figure.savefig(file, format="png", dpi=100, metadata={"Software": None})
    return file.getvalue()


def literal(text: object) -> str:
    """A user's text, short enough to fit, which Matplotlib will not take for mathematics."""
    lines = str(text).encode(errors="replace").decode().splitlines()
    short = (line if len(line) <= _LONGEST_TEXT else f"…{line[-_LONGEST_TEXT:]}" for line in lines)
    return "\n".join(short).replace("$", r"\$")


def projected(points: Float[np.ndarray, "... d"], up_axis: str = "z") -> Float[np.ndarray, "... 3"]:
    """Across the page, up it, and toward the viewer. A flat cloud is seen from above."""
    if points.shape[-1] == 2:
        return np.concatenate([points, np.zeros_like(points[..., :1])], axis=-1)
    x, y, z = np.moveaxis(np.roll(points, 2 - "xyz".index(up_axis), axis=-1), -1, 0)
    across = x * np.cos(_AZIMUTH) - y * np.sin(_AZIMUTH)
    away = x * np.sin(_AZIMUTH) + y * np.cos(_AZIMUTH)
    up = z * np.cos(_ELEVATION) + away * np.sin(_ELEVATION)
    return np.stack([across, up, z * np.sin(_ELEVATION) - away * np.cos(_ELEVATION)], axis=-1)
