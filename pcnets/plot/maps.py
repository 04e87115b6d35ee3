"""Maps from above that show where a scan's labels are wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcnets.plot.canvas import literal, panels
from pcnets.plot.colors import colors_of
from pcnets.plot.scenes import legend

_RIGHT, _WRONG = (0.85, 0.85, 0.85), (0.8, 0.1, 0.1)
_PANEL_INCHES = 4.2


def error_map(
    points: ArrayLike, truth: ArrayLike, predicted: ArrayLike, names: Sequence[str], title: str = ""
) -> Any:
    """Draws a scan from above three times: its true classes, the predicted ones, and the errors.

    Args:
        points: The coordinates, with z up.
        truth: Each point's class, as an index into `names`.
        predicted: Each point's predicted class, likewise.
        names: The names of the classes.
        title: The heading of the first map.
    """
    points, truth, predicted = map(np.asarray, (points, truth, predicted))
    low, high = np.quantile(points[:, :2], [0.001, 0.999], axis=0)
    extent = np.maximum(high - low, (high - low).max() / 3 or 1)
    figure, axes = panels(3, 3, _PANEL_INCHES, _PANEL_INCHES * min(extent[1] / extent[0], 1) + 0.6)
    ids, is_wrong = np.arange(len(names)), truth != predicted
    by_height = points[:, 2].argsort()
    layers = [
        (title or "true", colors_of(truth, ids), by_height),
        ("predicted", colors_of(predicted, ids), by_height),
        ("errors", np.where(is_wrong[:, None], _WRONG, _RIGHT), is_wrong.argsort()),
    ]
    area = np.clip(1e5 / len(points), 1, 30)
    for panel, (heading, colors, order) in zip(axes, layers, strict=True):
        panel.scatter(*(points[order, :2] - low).T, c=colors[order], s=area, linewidths=0)
        panel.set(xlim=(0, extent[0]), ylim=(0, extent[1]), aspect="equal")
        panel.set_title(literal(heading), fontsize=9)
        panel.tick_params(labelsize=7)
    shown = np.union1d(truth, predicted)[:25]
    legend(figure, [names[each] for each in shown], colors_of(shown, ids))
    return figure
