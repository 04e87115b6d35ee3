"""From a `[data]` section to its splits: find the files, read them once, check them all."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcnets import progress, storage
from pcnets.data import download, layouts, shapes
from pcnets.data.datasets import DATASETS, DataSettings
from pcnets.data.preprocessing import Preprocessing
from pcnets.data.shapes import Shapes
from pcnets.data.source import Source
from pcnets.errors import UsageError, listed


class Splits(NamedTuple):
    """All labelled by the classes of `train`."""

    train: Shapes
    validation: Shapes | None
    test: Shapes

    def fingerprint(self) -> str:
        return storage.digest(*(split.fingerprint for split in self if split is not None))


def load_training(settings: DataSettings) -> Splits:
    """Every split. Validation is the data's own, or else `settings.validation` of each class."""
    source = _find(settings)
    train, validation = _load(settings, source, "train"), None
    test = _load(settings, source, "test").labelled_by(train.classes)
    if len(train.classes) < 2:
        raise UsageError(f"training needs two classes, but the data has only {train.classes}")
    if source.files.get("val"):
        validation = _load(settings, source, "val").labelled_by(train.classes)
    elif settings.validation:
        train, validation = _hold_out(train, settings.validation)
    return Splits(train, validation, test)


def load_test(settings: DataSettings) -> Shapes:
    """The test split alone."""
    return _load(settings, _find(settings), "test")


def _find(settings: DataSettings) -> Source:
    dataset = DATASETS[settings.name]
    if settings.dir is not None:
        path = Path(settings.dir)
        if not path.exists():
            raise UsageError(f"--data_dir: {path} does not exist")
        return layouts.find(path if path.is_dir() else download.unpacked(path), dataset.layouts)
    if isinstance(dataset.origin, download.Archive):
        return layouts.find(download.downloaded(dataset.origin), dataset.layouts)
    if isinstance(dataset.origin, Source):
        return dataset.origin
    raise UsageError(f"{settings.name} needs --data_dir. {dataset.origin}")


def _load(settings: DataSettings, source: Source, split: str) -> Shapes:
    only, files = DATASETS[settings.name].only, source.files.get(split, [])
    if only and source.class_of:
        files = [path for path in files if source.class_of(path) in only]
    preprocess = Preprocessing(source.up_axis or settings.up_axis, settings.normals)

    def prepared() -> Iterator[tuple[str, np.ndarray, int]]:
        problems, count = [], 0
        for path in progress.bar(files, f"Reading the {split} split", "files"):
            try:
                for class_name, cloud in source.read(path, split):
                    if not only or class_name in only:
                        rows = preprocess(cloud)
                        count += 1
                        yield class_name, rows, len(cloud.points) - len(rows)
            except Exception as error:  # Each format's library has errors of its own.
                problems.append(f"{path}: {error}")
        if problems:
            raise UsageError(f"cannot use {len(problems)} of the {split} files:{listed(problems)}")
        if not count:
            raise UsageError(f"{settings.dir} has no {split} shapes of {settings.name}")

    identities = [storage.identity(path) for path in (*files, *source.other_files)]
    return shapes.cached((identities, split, only, preprocess), prepared)


def _hold_out(train: Shapes, fraction: float) -> tuple[Shapes, Shapes]:
    """The same part for every seed, so that runs compare. Each class keeps a shape to train on."""
    rng, held = np.random.default_rng(0), np.zeros(len(train), bool)
    for label in range(len(train.classes)):
        members = rng.permutation(np.flatnonzero(train.labels == label))
        held[members[: min(round(fraction * len(members)), len(members) - 1)]] = True
    if not held.any():
        raise UsageError(f"data.validation = {fraction} holds out none of the {len(train)} shapes")
    return train.select(np.flatnonzero(~held)), train.select(np.flatnonzero(held))
