"""What `predict` returns. Each result draws itself in a notebook."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from pcnets import plot
from pcnets.data.coordinates import Axis
from pcnets.io import Cloud


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """A shape's class.

    Attributes:
        classes: The names of the model's classes.
        probabilities: The probability of each class.
        points: A sample of the shape, with z up.
    """

    classes: Sequence[str]
    probabilities: Float[np.ndarray, " classes"]
    points: Float[np.ndarray, "n d"]

    @property
    def label(self) -> str:
        """The most probable class."""
        return self.classes[int(self.probabilities.argmax())]

    @property
    def confidence(self) -> float:
        """The probability of that class."""
        return float(self.probabilities.max())

    def top(self, count: int) -> list[tuple[str, float]]:
        """Returns the `count` most probable classes with their probabilities, the best first."""
        best = np.argsort(-self.probabilities, kind="stable")[:count]
        return [(self.classes[int(each)], float(self.probabilities[each])) for each in best]

    def as_dict(self, top: int = 1) -> dict[str, str | float]:
        """Returns `label` and `confidence`, and for more classes `label_2` and so on."""
        values: dict[str, str | float] = {}
        for rank, (label, confidence) in enumerate(self.top(top), 1):
            suffix = f"_{rank}" if rank > 1 else ""
            values |= {f"label{suffix}": label, f"confidence{suffix}": confidence}
        return values

    def as_text(self, top: int = 1) -> str:
        """Returns the best labels, each with its confidence, separated by tabs."""
        return "\t".join(f"{label}\t{confidence:.1%}" for label, confidence in self.top(top))

    def __repr__(self) -> str:
        return f"Prediction(label={self.label!r}, confidence={self.confidence:.3f})"

    def _repr_png_(self) -> bytes:
        return plot.png(plot.cloud(self.points, title=f"{self.label} ({self.confidence:.0%})"))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The numbers that a regression model gives for a shape. `estimate["mass"]` gives one.

    Attributes:
        targets: The names of the model's targets.
        values: An estimate of each, in the units of the training data.
        points: A sample of the shape, with z up.
    """

    targets: Sequence[str]
    values: Float[np.ndarray, " targets"]
    points: Float[np.ndarray, "n d"]

    def __getitem__(self, target: str) -> float:
        return self.as_dict()[target]

    def as_dict(self) -> dict[str, float]:
        """Returns the estimates by their targets' names."""
        return dict(zip(self.targets, self.values.tolist(), strict=True))

    def as_text(self, separator: str = "\t") -> str:
        """Returns `name=value` for each target."""
        return separator.join(f"{name}={value:.5g}" for name, value in self.as_dict().items())

    def __repr__(self) -> str:
        return f"Estimate({self.as_text(', ')})"

    def _repr_png_(self) -> bytes:
        return plot.png(plot.cloud(self.points, title=self.as_text("\n")))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """A label for each point of a cloud, in the cloud's order.

    Attributes:
        cloud: The cloud as it was given.
        classes: The names of the model's classes.
        ids: The label that stands for each class.
        no_label: The label of a point that is not finite.
        up_axis: The axis of the cloud that points up.
    """

    cloud: Cloud
    classes: Sequence[str]
    ids: Int[np.ndarray, " classes"]
    no_label: int
    up_axis: Axis
    _scores: Float[np.ndarray, "rows classes"]
    _rows: Int[np.ndarray, " n"]  # Each point's row of the scores, or -1.
    _kept: np.ma.MaskedArray | None = None  # The labels that stay as the cloud had them.

    @functools.cached_property
    def labels(self) -> Int[np.ndarray, " n"]:
        """The id of each point's most probable class, or its own label where that is kept."""
        labels = np.append(self.ids[self._scores.argmax(axis=1)], self.no_label)[self._rows]
        return labels if self._kept is None else np.where(self._kept.mask, labels, self._kept.data)

    @functools.cached_property
    def confidence(self) -> Float[np.ndarray, " n"]:
        """The probability of each point's label, or 0 where the label is not the model's."""
        confidence = np.append(self._scores.max(axis=1), np.float32(0))[self._rows]
        return confidence if self._kept is None else confidence * self._kept.mask

    @property
    def probabilities(self) -> Float[np.ndarray, "n classes"]:
        """Each point's probability of each class. It is computed on each use, to save memory."""
        return self._scores[self._rows] * (self._rows >= 0)[:, None]

    def __repr__(self) -> str:
        return f"Segmentation({len(self._rows):,} points, {len(np.unique(self.labels))} labels)"

    def _repr_png_(self) -> bytes:
        names = dict(zip(self.ids.tolist(), self.classes, strict=True))
        return plot.png(
            plot.cloud(self.cloud.points, self.labels, names=names, up_axis=self.up_axis)
        )
