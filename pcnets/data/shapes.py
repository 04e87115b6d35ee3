"""One split of a data set of objects."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from pcnets._base.errors import UsageError, listed
from pcnets.data.batches import Batch, Seed
from pcnets.data.preprocessing import Shape
from pcnets.data.settings import DataSettings


@dataclasses.dataclass(frozen=True)
class Shapes:
    """Labelled clouds or meshes of any sizes.

    Attributes:
        items: The shapes, whose arrays are mapped from the cache.
        labels: Indices into `classes`.
        sublabels: Numbers for finer classes, or -1 for a shape that has none.
        classes: Names.
        fingerprint: Changes with the shapes and their classes, but not with where they lie.
        names: Those of the shapes' files.
    """

    items: Sequence[Shape]
    labels: Int[np.ndarray, " shapes"]
    sublabels: Int[np.ndarray, " shapes"]
    classes: tuple[str, ...]
    fingerprint: str = ""
    names: Sequence[str] = ()

    @classmethod
    def unlabelled(cls, items: Sequence[Shape], class_name: str = "") -> Shapes:
        zeros = np.zeros(len(items), np.int32)
        return cls(items, zeros, zeros - 1, (class_name,))

    def __len__(self) -> int:
        return len(self.items)

    def __str__(self) -> str:
        return f"{len(self):,} shapes of {len(self.classes)} classes"

    @property
    def axes(self) -> int:
        """How many coordinates a point has."""
        return self.items[0].points.shape[1]

    def draw(self, item: int, settings: DataSettings, seed: Seed) -> Batch:
        """One cloud for `Batch.of`. A shape whose points have labels gives those."""
        shape = self.items[item]
        points, normals, labels = shape.draw(settings.num_points, seed, normals=settings.normals)
        features = None
        if settings.keep_size:  # A feature, so that radii suit shapes of every size.
            size = (log_size(points) - np.array(settings.feature_means)) / np.array(
                settings.feature_scales
            )
            features = np.full((len(points), 1), size, np.float32)
        labels = self.labels[item] if labels is None else labels
        return Batch(points, np.ones(len(points), bool), labels, normals, features)

    def select(self, chosen: Int[np.ndarray, " chosen"]) -> Shapes:
        """Some of the shapes."""
        return dataclasses.replace(
            self,
            items=[self.items[item] for item in chosen],
            labels=self.labels[chosen],
            sublabels=self.sublabels[chosen],
            names=[self.names[item] for item in chosen],
        )

    def labelled_by(self, classes: Sequence[str]) -> Shapes:
        """The same shapes, with labels that index a model's classes."""
        if unknown := [name for name in self.classes if name not in classes]:
            raise UsageError(
                f"there are shapes to score of classes not trained on:{listed(unknown)}"
            )
        labels = np.array([classes.index(name) for name in self.classes], np.int32)[self.labels]
        return dataclasses.replace(self, labels=labels, classes=tuple(classes))


def log_size(points: Float[np.ndarray, "n d"]) -> float:
    """Of the root mean square distance from the centroid, which no rotation changes."""
    return np.log(max(points.var(axis=0, dtype=np.float64).sum(), 1e-60)) / 2
