"""One split of a data set."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from pcnets.data.preprocessing import Shape
from pcnets.errors import UsageError, listed


@dataclasses.dataclass(frozen=True)
class Shapes:
    """Labelled clouds or meshes of any sizes.

    Attributes:
        items: The shapes, whose arrays are mapped from the cache.
        labels: Indices into `classes`.
        sublabels: Numbers for finer classes, or -1 for a shape that has none.
        classes: Names.
        fingerprint: Changes with the shapes and their classes, but not with where they lie.
    """

    items: Sequence[Shape]
    labels: Int[np.ndarray, " shapes"]
    sublabels: Int[np.ndarray, " shapes"]
    classes: tuple[str, ...]
    fingerprint: str

    def __len__(self) -> int:
        return len(self.items)

    @property
    def axes(self) -> int:
        """How many coordinates a point has."""
        return self.items[0].points.shape[1]

    def select(self, chosen: Int[np.ndarray, " chosen"]) -> "Shapes":
        """Some of the shapes."""
        items = [self.items[item] for item in chosen]
        return dataclasses.replace(
            self, items=items, labels=self.labels[chosen], sublabels=self.sublabels[chosen]
        )

    def labelled_by(self, classes: Sequence[str]) -> "Shapes":
        """The same shapes, with labels that index a model's classes."""
        if unknown := [name for name in self.classes if name not in classes]:
            raise UsageError(
                f"there are shapes to score of classes not trained on:{listed(unknown)}"
            )
        labels = np.array([classes.index(name) for name in self.classes], np.int32)[self.labels]
        return dataclasses.replace(self, labels=labels, classes=tuple(classes))
