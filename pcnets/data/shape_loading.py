"""Reads a data set of objects once, and checks all of it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pcnets._base import limits, progress
from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data import cache, splitting
from pcnets.data.origin import Origin
from pcnets.data.parts import PartShapes, part_names
from pcnets.data.preprocessing import Shape, preprocess
from pcnets.data.settings import DataSettings
from pcnets.data.shapes import Shapes, log_size
from pcnets.data.source import Example
from pcnets.data.splits import Splits

_LEAST_SIZE_SCALE = 0.05  # Or shapes of one size would be told apart by the noise of sampling.


def load_training(origin: Origin, settings: DataSettings) -> Splits:
    train, test, validation = _load(origin, settings, "train", "test", "val")
    if validation and (missing := sorted(set(train.classes) - set(validation.classes))):
        log.warning(f"The val split, which chooses the epoch, lacks {', '.join(missing)}.")
    if settings.validation and not origin.is_users:  # A user's files are divided already.
        splitting.check_validation(settings.validation, validation)
        train, validation = _hold_out(train, settings.validation)
    if settings.keep_size and None in (settings.feature_means, settings.feature_scales):
        sizes = [log_size(shape.draw(256, [0]).points) for shape in train.items]
        scale = max(np.std(sizes), _LEAST_SIZE_SCALE)
        settings = dataclasses.replace(
            settings, feature_means=(round(np.mean(sizes), 4),), feature_scales=(round(scale, 4),)
        )
    classes = train.classes
    if origin.dataset.labels == "parts":
        splits = [split.labelled_by(classes) for split in (train, validation, test)]
        classes = part_names(splits)
        limits.POINT_CLASSES.check(len(classes), "the data")
    train, validation, test = (
        _labelled(origin, each, classes) for each in (train, validation, test)
    )
    return Splits(train, validation or None, test, settings)


def load_test(
    origin: Origin, settings: DataSettings, classes: Sequence[str]
) -> Shapes | PartShapes:
    (test,) = _load(origin, settings, "test")
    return _labelled(origin, test, classes) if classes else test


def _labelled(origin: Origin, shapes: Shapes, classes: Sequence[str]) -> Shapes | PartShapes:
    if origin.dataset.labels == "parts":
        return PartShapes.of(shapes, classes)
    return shapes.labelled_by(classes)


def _load(origin: Origin, settings: DataSettings, *splits: str) -> list[Shapes]:
    def prepare(example: Example) -> cache.Entry:
        cloud, up_axis = example.cloud, origin.source.up_axis or settings.up_axis
        if cloud.points.shape[1] != origin.dataset.axes:
            raise UsageError(f"has {cloud.points.shape[1]} coordinates, not {origin.dataset.axes}")
        labels = cloud.label_ids()[0] if origin.dataset.labels == "parts" else None
        shape, rows = preprocess(cloud, up_axis, labels)
        return cache.Entry(shape, [example.class_name, example.subclass], int((rows < 0).sum()))

    found = [origin.cached(split, prepare) for split in splits]
    origin.settle(problem for each in found for problem in each.problems)
    return [
        _checked(_shapes(each), split, settings) for each, split in zip(found, splits, strict=True)
    ]


def _shapes(found: cache.Cached) -> Shapes:
    progress.warn_not_finite(sum(entry.not_finite for entry in found.entries))
    names = [entry.labels[0] for entry in found.entries]
    classes = sorted(set(names))
    if all(name.removeprefix("-").isdecimal() for name in classes):
        classes.sort(key=int)
    places = {name: place for place, name in enumerate(classes)}
    finer = np.unique(["", *(entry.labels[1] for entry in found.entries)], return_inverse=True)[1]
    return Shapes(
        [Shape(*entry.arrays) for entry in found.entries],
        np.array([places[name] for name in names], np.int32),
        finer[1:] - 1,
        tuple(classes),
        found.fingerprint,
        found.names,
    )


def _checked(shapes: Shapes, split: str, settings: DataSettings) -> Shapes:
    if not shapes and split != "val":
        raise UsageError(f"{settings.dir} has no {split} shapes of {settings.name}")
    bare = sum(not shape.has_normals for shape in shapes.items)
    if settings.normals and bare:
        raise UsageError(
            f"data.normals is true, but {bare:,} of the {len(shapes):,} {split} shapes have none"
        )
    return shapes


def _hold_out(train: Shapes, fraction: float) -> tuple[Shapes, Shapes]:
    """The same part for every seed, so that runs compare. Each class keeps a shape to train on."""
    rng, held = np.random.default_rng(0), np.zeros(len(train), bool)
    for label in range(len(train.classes)):
        members = rng.permutation(np.flatnonzero(train.labels == label))
        held[members[: min(round(fraction * len(members)), len(members) - 1)]] = True
    if not held.any():
        raise UsageError(f"data.validation = {fraction} holds out none of the {len(train)} shapes")
    return train.select(np.flatnonzero(~held)), train.select(np.flatnonzero(held))
