"""What `predict` gives. Each draws itself in a notebook."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from pcnets.io import Cloud


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """A shape's class.

    Attributes:
        classes: The model's.
        probabilities: One for each of them.
        points: A sample of the shape, with z up.
    """

    classes: Sequence[str]
    probabilities: Float[np.ndarray, " classes"]
    points: Float[np.ndarray, "n d"]

    @property
    def label(self) -> str:
        return self.classes[int(self.probabilities.argmax())]

    @property
    def confidence(self) -> float:
        return float(self.probabilities.max())

    def __repr__(self) -> str:
        return f"Prediction(label={self.label!r}, confidence={self.confidence:.3f})"

    def _repr_png_(self) -> bytes:
        from pcnets import plot

        return plot.png(plot.cloud(self.points, title=f"{self.label} ({self.confidence:.0%})"))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """A label for each point of a cloud, in the cloud's order.

    Attributes:
        cloud: As it was given.
        classes: The model's.
        ids: The label that stands for each of them.
        no_label: The label of a point that is not finite.
        up_axis: The cloud's.
    """

    cloud: Cloud
    classes: Sequence[str]
    ids: Int[np.ndarray, " classes"]
    no_label: int
    up_axis: Any
    _scores: Float[np.ndarray, "rows classes"]
    _rows: Int[np.ndarray, " n"]  # Each point's, or -1.

    @functools.cached_property
    def labels(self) -> Int[np.ndarray, " n"]:
        return np.append(self.ids[self._scores.argmax(axis=1)], self.no_label)[self._rows]

    @functools.cached_property
    def confidence(self) -> Float[np.ndarray, " n"]:
        """The probability of each point's label."""
        return np.append(self._scores.max(axis=1), np.float32(0))[self._rows]

    @property
    def probabilities(self) -> Float[np.ndarray, "n classes"]:
        """Made anew on each use, since a large scan's take much memory."""
        return self._scores[self._rows] * (self._rows >= 0)[:, None]

    def __repr__(self) -> str:
        return f"Segmentation({len(self._rows):,} points, {len(np.unique(self.labels))} labels)"

    def _repr_png_(self) -> bytes:
        from pcnets import plot

        names = dict(zip(self.ids.tolist(), self.classes, strict=True))
        return plot.png(
            plot.cloud(self.cloud.points, self.labels, names=names, up_axis=self.up_axis)
        )
