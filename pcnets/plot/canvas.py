"""Creates figures without pyplot or a window, and projects points onto them."""

import io
import warnings
from typing import Any

import numpy as np
from jaxtyping import Float

_AZIMUTH, _ELEVATION = np.radians([-35, 25])
_LONGEST_TEXT = 44


def panels(count: int, columns: int, width: float, height: float) -> tuple[Any, list[Any]]:
    """Returns a figure and its `count` axes, each of the given size in inches."""
    from matplotlib.figure import Figure

    class Picture(Figure):
        def _repr_png_(self) -> bytes:
            return png(self)

    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Picture((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def png(figure: Any) -> bytes:
    """Renders a figure as a PNG image.

    Args:
        figure: A Matplotlib figure.

    Returns:
        The bytes of the PNG file.
    """
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name in another script.
        figure.savefig(file, format="png", dpi=100, metadata={"Software": None})
    return file.getvalue()


def literal(text: object) -> str:
    """Shortens a user's text to fit, and escapes it so that Matplotlib shows it as written."""
    lines = str(text).encode(errors="replace").decode().splitlines()
    short = (line if len(line) <= _LONGEST_TEXT else f"…{line[-_LONGEST_TEXT:]}" for line in lines)
    return "\n".join(short).replace("$", r"\$")


def projected(points: Float[np.ndarray, "... d"], up_axis: str = "z") -> Float[np.ndarray, "... 3"]:
    """Returns view coordinates: right, up, and toward the viewer. A 2D cloud is seen from above."""
    if points.shape[-1] == 2:
        return np.concatenate([points, np.zeros_like(points[..., :1])], axis=-1)
    x, y, z = np.moveaxis(np.roll(points, 2 - "xyz".index(up_axis), axis=-1), -1, 0)
    across = x * np.cos(_AZIMUTH) - y * np.sin(_AZIMUTH)
    away = x * np.sin(_AZIMUTH) + y * np.cos(_AZIMUTH)
    up = z * np.cos(_ELEVATION) + away * np.sin(_ELEVATION)
    return np.stack([across, up, z * np.sin(_ELEVATION) - away * np.cos(_ELEVATION)], axis=-1)
