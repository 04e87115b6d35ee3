"""What all splits of objects share, whatever they are labelled with."""

import abc
import copy
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, override

import jax
import numpy as np
from jaxtyping import Float, Int

from pcnets._base import progress, storage
from pcnets._base.errors import UsageError
from pcnets.data import cache, strays
from pcnets.data.batches import Batch, Seed
from pcnets.data.objects.shape import Shape, preprocess
from pcnets.data.settings import ObjectSettings
from pcnets.data.sources import holdout
from pcnets.data.sources.reader import DatasetReader
from pcnets.data.sources.source import Example
from pcnets.data.split import Input, Piece, Split, Splits
from pcnets.io import Cloud

_LEAST_SIZE_SCALE = 0.05  # Or shapes of one size would be told apart by the noise of sampling.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Objects(Split[Shape, ObjectSettings]):
    """Clouds or meshes of any sizes, each of which is one network input.

    Attributes:
        labels: A row for each shape: its class, its category or its targets.
    """

    labels: np.ndarray

    per_point = False
    settings_type = ObjectSettings

    @classmethod
    @abc.abstractmethod
    def from_cache(cls, cached: cache.Cached, settings: ObjectSettings) -> Self:
        """Returns a split whose classes are those that occur in it."""

    @abc.abstractmethod
    def with_classes(self, classes: Sequence[str]) -> Self:
        """Returns the same shapes, labelled for a model with these outputs."""

    def model_classes(self, val: Split, test: Split) -> Sequence[str]:
        """Returns the outputs of a model that trains on this split."""
        return self.classes

    @override
    @classmethod
    def load(cls, reader: DatasetReader, settings: ObjectSettings) -> Splits:
        train, test, val = cls._read(reader, settings, "train", "test", "val")
        classes = train.model_classes(val, test)
        if settings.validation and not reader.is_own_data:  # A user's files are divided already.
            holdout.check_validation(settings.validation, val)
            held = holdout.share_of_each_class(train.labels, settings.validation)
            train, val = train.select(np.flatnonzero(~held)), train.select(np.flatnonzero(held))
        if settings.keep_size and None in (settings.feature_means, settings.feature_scales):
            sizes = [_log_size(shape.draw(256, [0]).points, settings) for shape in train.items]
            mean, scale = np.mean(sizes), max(np.std(sizes), _LEAST_SIZE_SCALE)
            settings = copy.replace(
                settings, feature_means=(round(mean, 4),), feature_scales=(round(scale, 4),)
            )

        def completed(split: Self) -> Self:
            return copy.replace(split.with_classes(classes), settings=settings)

        train, test, val = completed(train), completed(test), completed(val) if val else None
        if val and settings.train_on_val:
            return Splits(train.followed_by(val), None, test)
        return Splits(train, val, test)

    @override
    @classmethod
    def load_test(
        cls, reader: DatasetReader, settings: ObjectSettings, classes: Sequence[str]
    ) -> Self:
        (test,) = cls._read(reader, settings, "test")
        return test.with_classes(classes) if classes else test

    @override
    @classmethod
    def empty(
        cls, settings: ObjectSettings, classes: Sequence[str], category: str | None = None
    ) -> Self:
        return cls(settings=settings, classes=tuple(classes), items=(), labels=np.zeros(1, "i4"))

    @override
    def with_inputs(self, inputs: Sequence[Input[Shape]]) -> Self:
        # An empty split has one row of labels, which serves every input.
        labels = self.labels.repeat(len(inputs), axis=0)
        return copy.replace(super().with_inputs(inputs), labels=labels)

    @override
    def prepare(self, cloud: Cloud, name: str) -> Input[Shape]:
        shape, rows = preprocess(cloud, self.settings.up_axis_of(cloud))
        if (axes := shape.points.shape[1]) != self.settings.axes:
            raise UsageError(f"has {axes} coordinates, but the model takes {self.settings.axes}")
        if self.settings.normals and not shape.has_normals:
            raise cloud.lacks("normals, which the model needs")
        return Input(cloud, shape, rows)

    @override
    def blank_batch(self, size: int) -> Batch:
        settings = self.settings
        points = np.zeros((size, settings.num_points, settings.axes), np.float32)
        return Batch(
            points,
            np.ones(points.shape[:2], bool),
            np.zeros((size, *self.labels.shape[1:]), self.labels.dtype),
            points if settings.normals else None,
            points[..., :1] if settings.keep_size else None,
        )

    @override
    def draw(self, number: int, seed: Seed) -> Batch:
        shape, settings = self.items[number], self.settings
        points, normals, labels = shape.draw(settings.num_points, seed, normals=settings.normals)
        features = None
        if settings.keep_size:  # As a feature, so that the radii suit shapes of every size.
            size = _log_size(points, settings) - np.array(settings.feature_means)
            features = np.full(
                (len(points), 1), size / np.array(settings.feature_scales), np.float32
            )
        labels = self.labels[number] if labels is None else labels
        return Batch(points, np.ones(len(points), bool), labels, normals, features)

    @override
    def cut(self, item: int, votes: int) -> Iterator[Piece]:
        yield Piece([self.draw(item, (vote,)) for vote in range(votes)])

    @override
    def join(self, item: int, outputs: Iterable[tuple[Piece, Any]]) -> Any:
        ((_, votes),) = outputs
        return jax.tree.map(lambda array: array.mean(axis=0), votes)

    @override
    def default_steps(self, steps_in_a_pass: int) -> float:
        return min(max(100 * steps_in_a_pass, 3_000), 100_000)

    def select(self, chosen: Int[np.ndarray, " chosen"]) -> Self:
        """Returns a split of the chosen shapes."""
        return copy.replace(
            self,
            items=[self.items[item] for item in chosen],
            names=[self.names[int(item)] for item in chosen],
            labels=self.labels[chosen],
        )

    def followed_by(self, other: Objects) -> Self:
        """Returns a split of these shapes and those of another with the same classes."""
        return copy.replace(
            self,
            items=[*self.items, *other.items],
            names=[*self.names, *other.names],
            labels=np.concatenate([self.labels, other.labels]),
            fingerprint=storage.digest(self.fingerprint, other.fingerprint),
        )

    @classmethod
    def _read(cls, reader: DatasetReader, settings: ObjectSettings, *splits: str) -> list[Self]:
        def entry(example: Example) -> cache.Entry:
            cloud, up_axis = (
                example.cloud,
                reader.source.up_axis or settings.up_axis_of(example.cloud),
            )
            if cloud.points.shape[1] != settings.axes:
                raise UsageError(f"has {cloud.points.shape[1]} coordinates, not {settings.axes}")
            point_labels = cloud.label_ids()[0] if cls.per_point else None
            shape, rows = preprocess(cloud, up_axis, point_labels)
            if settings.conventions and reader.source.faces_backwards:
                shape = shape.turned(np.diag([-1, -1, 1]).astype(np.float32))
            labels = example.targets or [example.class_name, example.subclass]
            return cache.Entry(shape, labels, int((rows < 0).sum()))

        cached = {split: reader.cached(split, entry) for split in splits}
        reader.report(problem for each in cached.values() for problem in each.problems)
        loaded = {split: cls.from_cache(each, settings) for split, each in cached.items()}
        for split, shapes in loaded.items():
            progress.warn_not_finite(sum(each.not_finite for each in cached[split].entries))
            if not shapes and split != "val":
                raise UsageError(f"{settings.dir} has no {split} shapes of {settings.name}")
            if settings.normals and (bare := sum(not each.has_normals for each in shapes.items)):
                raise UsageError(
                    f"data.normals is true, but {bare:,} of the {len(shapes):,} {split} shapes "
                    f"have none"
                )
        return list(loaded.values())


def cached_fields(cached: cache.Cached) -> dict[str, Any]:
    """Returns the fields of a split of objects that do not depend on its labels."""
    items = [Shape(*entry.arrays) for entry in cached.entries]
    return {"items": items, "names": cached.names, "fingerprint": cached.fingerprint}


def _log_size(points: Float[np.ndarray, "n d"], settings: ObjectSettings) -> float:
    """Returns the logarithm of the RMS distance from the centroid, which no rotation changes."""
    if settings.drop_strays:
        points = points[strays.marked_near(points)]
    return np.log(max(points.var(axis=0, dtype=np.float64).sum(), 1e-60)) / 2
