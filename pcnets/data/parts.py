"""Objects whose points are labelled with the parts of their category."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Int

from pcnets._base.errors import UsageError, listed
from pcnets.data.batches import UNLABELLED, Batch, Seed
from pcnets.data.settings import DataSettings
from pcnets.data.shapes import Shapes


class Parts:
    """A model's outputs, from their names: `<category>/<id>`, sorted by both."""

    def __init__(self, classes: Sequence[str]) -> None:
        owners, _, ids = zip(*(name.rpartition("/") for name in classes), strict=True)
        self.categories: tuple[str, ...] = tuple(dict.fromkeys(owners))
        self.ids = np.array(ids).astype(np.int64)
        self.allowed = np.array(self.categories)[:, None] == np.array(owners)

    def outputs(self, category: int, ids: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        own = np.flatnonzero(self.allowed[category]).astype(np.int32)
        return own[self.ids[own].searchsorted(ids)]


@dataclasses.dataclass(frozen=True)
class PartShapes:
    """Shapes whose classes are categories. The classes here are their parts."""

    shapes: Shapes
    classes: tuple[str, ...]

    @classmethod
    def of(cls, shapes: Shapes, classes: Sequence[str]) -> PartShapes:
        shapes = shapes.labelled_by(Parts(classes).categories)
        if unknown := [name for name in part_names([shapes]) if name not in classes]:
            raise UsageError(f"there are parts to score that were not trained on:{listed(unknown)}")
        return cls(shapes, tuple(classes))

    def __len__(self) -> int:
        return len(self.shapes)

    def __str__(self) -> str:
        return f"{len(self):,} shapes with {len(self.classes)} kinds of part"

    @property
    def fingerprint(self) -> str:
        return self.shapes.fingerprint

    @functools.cached_property
    def parts(self) -> Parts:
        return Parts(self.classes)

    def draw(self, item: int, settings: DataSettings, seed: Seed) -> Batch:
        """One cloud for `Batch.of`."""
        cloud, category = self.shapes.draw(item, settings, seed), self.shapes.labels[item]
        if cloud.labels.ndim:
            labels = self.parts.outputs(category, np.asarray(cloud.labels))
        else:
            labels = np.full(len(cloud.points), UNLABELLED, np.int32)
        weights = self.parts.allowed[category].astype(np.float32)
        return cloud._replace(labels=labels, category=category, class_weights=weights)

    def truth(self, item: int) -> Int[np.ndarray, " n"]:
        """The right output for each of a shape's points."""
        return self.parts.outputs(self.shapes.labels[item], self.shapes.items[item].labels)


def part_names(splits: Iterable[Shapes]) -> list[str]:
    """Of the parts that occur."""
    found = {
        (shapes.classes[label], part)
        for shapes in splits
        for label, shape in zip(shapes.labels, shapes.items, strict=True)
        for part in np.unique(shape.labels).tolist()
    }
    return [f"{category}/{part}" for category, part in sorted(found)]
