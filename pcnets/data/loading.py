"""From a `[data]` section to its splits: find the files, read them once, check them all."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcnets import progress, storage
from pcnets.data import cache, layouts
from pcnets.data.datasets import DATASETS, DataSettings
from pcnets.data.download import Download, as_folder
from pcnets.data.preprocessing import preprocess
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
    train, test, validation = _load(settings, "train", "test", "val")
    if len(train.classes) < 2:
        raise UsageError(f"training needs two classes, but the data has only {train.classes}")
    if validation and settings.validation:
        raise UsageError("the data has its own val split, so data.validation must be 0")
    if validation:
        if missing := sorted(set(train.classes) - set(validation.classes)):
            progress.say(f"The val split, which chooses the epoch, lacks {', '.join(missing)}.")
        validation = validation.labelled_by(train.classes)
    elif settings.validation:
        train, validation = _hold_out(train, settings.validation)
    return Splits(train, validation or None, test.labelled_by(train.classes))


def load_test(settings: DataSettings) -> Shapes:
    """The test split alone."""
    return _load(settings, "test")[0]


def _load(settings: DataSettings, *splits: str) -> list[Shapes]:
    origin = _origin(settings)
    with contextlib.ExitStack() as unpacked:

        @functools.cache
        def source() -> Source:
            """Found only when needed, so that an archive whose splits are cached stays packed."""
            if isinstance(origin, Source):
                return origin
            path = origin.fetch() if isinstance(origin, Download) else origin
            folder = unpacked.enter_context(as_folder(path))
            return layouts.find(folder, DATASETS[settings.name].layouts)

        return [_split(settings, split, origin, source) for split in splits]


def _origin(settings: DataSettings) -> Path | Download | Source:
    origin = DATASETS[settings.name].origin if settings.dir is None else Path(settings.dir)
    if isinstance(origin, str):
        raise UsageError(f"{settings.name} needs --data_dir. {origin}")
    if isinstance(origin, Path) and not origin.exists():
        raise UsageError(f"--data_dir: {origin} does not exist")
    return origin


def _split(
    settings: DataSettings,
    split: str,
    origin: Path | Download | Source,
    source: Callable[[], Source],
) -> Shapes:
    if isinstance(origin, Download):
        identity = list(origin.checksums.values())
    elif isinstance(origin, Path) and origin.is_file():
        identity = storage.identity(origin)
    else:
        identity = list(
            map(storage.identity, [*source().files.get(split, []), *source().other_files])
        )
    key = identity, split, settings.name, settings.up_axis
    shapes = cache.cached(key, lambda: _read(settings, split, source()))

    if not shapes and split != "val":
        raise UsageError(f"{settings.dir} has no {split} shapes of {settings.name}")
    bare = sum(not len(shape.normals) and not len(shape.faces) for shape in shapes.items)
    if settings.normals and bare:
        raise UsageError(
            f"data.normals is true, but {bare:,} of the {len(shapes):,} {split} shapes have none"
        )
    return shapes


def _read(settings: DataSettings, split: str, source: Source) -> cache.Prepared:
    only, files, problems = DATASETS[settings.name].only, source.files.get(split, []), []
    if only and source.class_of:
        files = [path for path in files if source.class_of(path) in only]
    for path in progress.bar(files, f"Reading the {split} split", "files"):
        try:
            for example in source.read(path, split):
                if not only or example.class_name in only:
                    yield example, preprocess(example.cloud, source.up_axis or settings.up_axis)
        except Exception as error:  # Each format's library has errors of its own.
            problems.append(f"{path}: {error}")
    if problems:
        raise UsageError(f"cannot use {len(problems)} of the {split} files:{listed(problems)}")


def _hold_out(train: Shapes, fraction: float) -> tuple[Shapes, Shapes]:
    """The same part for every seed, so that runs compare. Each class keeps a shape to train on."""
    rng, held = np.random.default_rng(0), np.zeros(len(train), bool)
    for label in range(len(train.classes)):
        members = rng.permutation(np.flatnonzero(train.labels == label))
        held[members[: min(round(fraction * len(members)), len(members) - 1)]] = True
    if not held.any():
        raise UsageError(f"data.validation = {fraction} holds out none of the {len(train)} shapes")
    return train.select(np.flatnonzero(~held)), train.select(np.flatnonzero(held))
