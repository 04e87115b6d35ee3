"""Objects that each have a class."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Self, override

import numpy as np
from jaxtyping import Int

from pcnets._base.errors import UsageError, listed
from pcnets._base.progress import log
from pcnets.data import cache
from pcnets.data.objects.objects import Objects, cached_fields
from pcnets.data.settings import ObjectSettings
from pcnets.data.split import Split


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Shapes(Objects):
    """Objects whose `labels` index `classes`.

    Attributes:
        sublabels: A number for each shape's finer class, or -1 if it has none.
    """

    sublabels: Int[np.ndarray, " shapes"] = dataclasses.field(default_factory=lambda: np.empty(0))

    labelled_with = "classes"

    @override
    @classmethod
    def from_cache(cls, cached: cache.Cached, settings: ObjectSettings) -> Self:
        names = [entry.labels[0] for entry in cached.entries]
        classes = sorted(set(names))
        if all(name.removeprefix("-").isdecimal() for name in classes):
            classes.sort(key=int)
        subclasses = ["", *(entry.labels[1] for entry in cached.entries)]
        return cls(
            **cached_fields(cached),
            settings=settings,
            classes=tuple(classes),
            labels=class_indices(names, classes),
            sublabels=np.unique(subclasses, return_inverse=True)[1][1:] - 1,
        )

    @override
    def model_classes(self, val: Split, test: Split) -> Sequence[str]:
        if val and (missing := sorted(set(self.classes) - set(val.classes))):
            log.warning(f"The val split, which chooses the epoch, lacks {', '.join(missing)}.")
        return self.classes

    @override
    def with_classes(self, classes: Sequence[str]) -> Self:
        labels = class_indices(self.classes, classes)[self.labels]
        return copy.replace(self, classes=tuple(classes), labels=labels)

    @override
    def select(self, chosen: Int[np.ndarray, " chosen"]) -> Self:
        return copy.replace(super().select(chosen), sublabels=self.sublabels[chosen])

    @override
    def followed_by(self, other: Objects) -> Self:
        assert isinstance(other, Shapes)
        sublabels = np.concatenate([self.sublabels, other.sublabels])
        return copy.replace(super().followed_by(other), sublabels=sublabels)

    def __repr__(self) -> str:
        return f"{len(self):,} shapes of {len(self.classes)} classes"


def class_indices(names: Sequence[str], classes: Sequence[str]) -> Int[np.ndarray, " names"]:
    """Returns each name's index in a model's classes, or raises if the model lacks one."""
    indices = {name: index for index, name in enumerate(classes)}
    if unknown := sorted(set(names) - indices.keys()):
        raise UsageError(f"there are shapes to score of classes not trained on:{listed(unknown)}")
    return np.array([indices[name] for name in names], np.int32)
