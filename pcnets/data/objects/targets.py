"""Objects that each have numbers to regress."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Self, override

import numpy as np

from pcnets._base.errors import UsageError, listed
from pcnets.data import cache
from pcnets.data.objects.objects import Objects, cached_fields
from pcnets.data.settings import ObjectSettings


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TargetShapes(Objects):
    """Objects whose `labels` have a column for each target. `classes` names those columns."""

    labelled_with = "targets"

    @override
    @classmethod
    def from_cache(cls, cached: cache.Cached, settings: ObjectSettings) -> Self:
        targets = [entry.labels for entry in cached.entries]
        labels = np.array([list(each.values()) for each in targets], np.float64)
        classes = tuple(targets[0]) if targets else ()
        return cls(**cached_fields(cached), settings=settings, classes=classes, labels=labels)

    @override
    @classmethod
    def empty(
        cls, settings: ObjectSettings, classes: Sequence[str], category: str | None = None
    ) -> Self:
        return copy.replace(super().empty(settings, classes), labels=np.ones((1, len(classes))))

    @override
    def with_classes(self, classes: Sequence[str]) -> Self:
        if missing := [name for name in classes if name not in self.classes]:
            raise UsageError(f"the data lacks these targets of the model:{listed(missing)}")
        labels = self.labels[:, [self.classes.index(name) for name in classes]]
        return copy.replace(self, classes=tuple(classes), labels=labels)

    def __repr__(self) -> str:
        return f"{len(self):,} shapes with {', '.join(self.classes)}"
