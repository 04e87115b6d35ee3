"""Objects whose points are labelled with the parts of their category."""

import copy
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, Self, override

import numpy as np
from jaxtyping import Float, Int

from pcnets import ops
from pcnets._base import limits
from pcnets._base.errors import UsageError, listed, suggestion
from pcnets.data import cache
from pcnets.data.batches import UNLABELLED, Batch, Seed
from pcnets.data.objects import part_names
from pcnets.data.objects.objects import Objects, cached_fields
from pcnets.data.objects.shapes import class_indices
from pcnets.data.settings import ObjectSettings
from pcnets.data.split import Piece, Split


class Parts:
    """A model's outputs, which are named `<category>/<part>` and sorted by category and id.

    Attributes:
        categories: The categories of object, in order.
        ids: Each output's label id in the files.
        allowed: For each category, which outputs are its parts.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        owners, ids = (
            zip(*map(part_names.category_and_id, classes), strict=True) if classes else ((), ())
        )
        self.categories: tuple[str, ...] = tuple(dict.fromkeys(owners))
        self.ids = np.array(ids).astype(np.int64)
        self.allowed = np.array(self.categories)[:, None] == np.array(owners)

    def outputs(self, category: int, ids: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        """Returns the output that stands for each label id within a category."""
        own = np.flatnonzero(self.allowed[category]).astype(np.int32)
        return own[self.ids[own].searchsorted(ids)]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartShapes(Objects):
    """Objects whose `classes` are parts, and whose `labels` index the categories of those."""

    labelled_with = "parts"
    per_point = True

    @override
    @classmethod
    def from_cache(cls, cached: cache.Cached, settings: ObjectSettings) -> Self:
        fields, categories = cached_fields(cached), [each.labels[0] for each in cached.entries]
        classes = _sorted_parts(
            part_names.named(f"{category}/{part}")
            for category, shape in zip(categories, fields["items"], strict=True)
            for part in np.unique(shape.labels).tolist()
        )
        labels = class_indices(categories, Parts(classes).categories)
        return cls(**fields, settings=settings, classes=classes, labels=labels)

    @override
    def model_classes(self, val: Split, test: Split) -> Sequence[str]:
        for split in (val, test):  # They may have further parts, but no further category.
            class_indices(split.categories, self.categories)
        classes = _sorted_parts([*self.classes, *val.classes, *test.classes])
        limits.POINT_CLASSES.check(len(classes), "the data")
        return classes

    @override
    def with_classes(self, classes: Sequence[str]) -> Self:
        labels = class_indices(self.parts.categories, Parts(classes).categories)[self.labels]
        if unknown := [name for name in self.classes if name not in classes]:
            raise UsageError(f"there are parts to score that were not trained on:{listed(unknown)}")
        return copy.replace(self, classes=tuple(classes), labels=labels)

    @override
    @classmethod
    def empty(
        cls, settings: ObjectSettings, classes: Sequence[str], category: str | None = None
    ) -> Self:
        known = [name.lower() for name in Parts(classes).categories]
        wanted = known[0] if category is None else str(category).lower()
        if wanted not in known:
            raise UsageError(f"the category {category} is unknown. {suggestion(wanted, known)}")
        labels = np.array([known.index(wanted)], np.int32)
        return copy.replace(super().empty(settings, classes), labels=labels)

    @functools.cached_property
    def parts(self) -> Parts:
        return Parts(self.classes)

    @property
    @override
    def categories(self) -> Sequence[str]:
        return self.parts.categories

    @override
    def blank_batch(self, size: int) -> Batch:
        batch = super().blank_batch(size)
        return batch._replace(
            labels=np.zeros(batch.mask.shape, np.int32),
            category=batch.labels,
            class_weights=self.parts.allowed[batch.labels].astype(np.float32),
        )

    @override
    def draw(self, number: int, seed: Seed) -> Batch:
        cloud, category = super().draw(number, seed), self.labels[number]
        if cloud.labels.ndim:
            labels = self.parts.outputs(category, np.asarray(cloud.labels))
        else:
            labels = np.full(len(cloud.points), UNLABELLED, np.int32)
        weights = self.parts.allowed[category].astype(np.float32)
        return cloud._replace(labels=labels, category=category, class_weights=weights)

    @override
    def join(self, item: int, outputs: Iterable[tuple[Piece, Any]]) -> Float[np.ndarray, "n c"]:
        """Returns a row for each point. One that was not sampled gets it from its neighbours."""
        ((piece, votes),) = outputs
        shape = self.items[item]
        if not len(shape.faces) and len(shape.points) <= self.settings.num_points:
            return votes[:, : len(shape.points)].mean(axis=0)
        pairs = zip(piece.clouds, votes, strict=True)
        return np.mean([_interpolated(each.points, own, shape.points) for each, own in pairs], 0)

    def truth(self, item: int) -> Int[np.ndarray, " n"]:
        """Returns the right output for each of a shape's points."""
        return self.parts.outputs(self.labels[item], self.items[item].labels)

    def __repr__(self) -> str:
        return f"{len(self):,} shapes with {len(self.classes)} kinds of part"


def _sorted_parts(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names), key=part_names.category_and_id))


def _interpolated(
    samples: Any, values: Float[np.ndarray, "m c"], points: Float[np.ndarray, "n d"]
) -> Float[np.ndarray, "n c"]:
    """Interpolates in chunks of one size, so that all shapes share one compiled program."""
    size, unit = 2 * len(samples), np.abs(points).max() or 1
    chunks = [
        ops.interpolate(
            samples / unit,
            values,
            np.resize(points[start : start + size] / unit, (size, points.shape[1])),
        )
        for start in range(0, len(points), size)
    ]
    return np.concatenate(chunks)[: len(points)]
