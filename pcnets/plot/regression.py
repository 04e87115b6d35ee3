"""The picture of a regression's results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcnets.plot.canvas import literal, panels

_MOST_TARGETS = 12


def estimates(targets: ArrayLike, estimated: ArrayLike, names: Sequence[str]) -> Any:
    """Plots each shape's estimate against its true value, in a panel for each target.

    Args:
        targets: The true values, with a row for each shape and a column for each target.
        estimated: The estimates, likewise.
        names: The targets' names. The first twelve are drawn.
    """
    true, found = (np.reshape(each, (-1, len(names))).T for each in (targets, estimated))
    figure, axes = panels(min(len(names), _MOST_TARGETS), 3, 3.8, 3.6)
    for panel, name, x, y in zip(axes, names, true, found, strict=False):
        panel.axline((x[0], x[0]), slope=1, color="gray", linewidth=0.8)
        panel.scatter(x, y, s=12, alpha=0.7)
        panel.set(xlabel="true", ylabel="estimated", title=literal(name))
        panel.grid(alpha=0.3)
    return figure
