"""Finds a data set's files and reads them through the cache."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from pcnets._base import limits, progress, storage
from pcnets._base.errors import FileError, UsageError, in_file, listed
from pcnets._base.progress import log
from pcnets.data import cache
from pcnets.data.settings import DataSettings
from pcnets.data.sources import holdout, layouts
from pcnets.data.sources.arrays import Arrays, source_of_arrays
from pcnets.data.sources.catalog import DATASETS
from pcnets.data.sources.download import Download, as_folder
from pcnets.data.sources.source import Example, InMemory, Labels, Source, content_keys


class DatasetReader(contextlib.ExitStack):
    """A data set, open for reading.

    Args:
        settings: The `[data]` section that names it.
        labels: What its items are labelled with.
        arrays: Data in memory, which takes the place of a folder.
        trained_on: To score a model, the content hashes of the files that it must not be scored on.
    """

    def __init__(
        self,
        settings: DataSettings,
        labels: Labels,
        arrays: Arrays | None = None,
        trained_on: Collection[str] | None = None,
    ) -> None:
        super().__init__()
        self._settings, self._trained_on = settings, trained_on
        self._only = DATASETS[settings.name].only if settings.name in DATASETS else ()
        self.is_own_data = arrays is not None or DATASETS[settings.name].num_classes is None
        if arrays is None:
            self._location = self._locate()
        elif settings.dir is not None or labels == "parts":
            raise UsageError(
                "data=, or your own data.name, takes the place of data_dir in a custom_* experiment"
            )
        else:
            self._location = source_of_arrays(arrays, settings.columns, labels)

    @functools.cached_property
    def source(self) -> Source:
        """The files of each split. Found on first use, so that a cached archive stays packed."""
        source, settings = self._location, self._settings
        if not isinstance(source, Source):
            folder = as_folder(source.fetch() if isinstance(source, Download) else source)
            source = layouts.find(self.enter_context(folder), DATASETS[settings.name].layouts)
        if source.class_of:
            classes = {source.class_of(item) for items in source.files.values() for item in items}
            limits.SHAPE_CLASSES.check(len(classes), "the data")
        if not self.is_own_data:
            return source
        if self._trained_on is not None:
            return holdout.for_scoring(source, self._trained_on)
        return holdout.for_training(source, settings.test, settings.validation)

    def cache_key(self, split: str) -> object:
        """Returns a value that changes with the split's files, and with how they are read."""
        location, settings = self._location, self._settings
        if self.is_own_data:
            files = settings.dir, *self.contents(split)
        elif isinstance(location, Download):
            files = list(location.checksums.values())
        elif isinstance(location, Path) and location.is_file():
            files = storage.identity(location)
        else:
            paths = [*self.source.files.get(split, []), *self.source.other_files]
            files = [storage.identity(path) for path in paths if isinstance(path, Path)]
        return (
            files,
            split,
            settings.name,
            settings.up_axis,
            settings.follows_conventions,
            settings.columns,
        )

    def contents(self, split: str) -> tuple[object, ...]:
        """Returns the names, the labels and the content hashes of a split of a user's own data."""
        source = self.source
        items = source.files.get(split, [])
        labels = [
            list(map(source.class_of, items)) if source.class_of else [],
            [item.labels_key for item in items if isinstance(item, InMemory)],
            content_keys(source.other_files),
        ]
        return list(map(source.name, items)), labels, content_keys(items)

    def read[Result](
        self, split: str, convert: Callable[[Example], Result], problems: list[str]
    ) -> Iterator[tuple[str, Result]]:
        """Yields each example's name and its converted form. Bad files are added to `problems`."""
        source, only = self.source, self._only
        items = source.files.get(split, [])
        if only and source.class_of:
            items = [item for item in items if source.class_of(item) in only]
        for item in progress.bar(items, f"Reading the {split} split", "files"):
            try:
                with in_file(str(item)):
                    for example in source.examples(item, split, self._settings.columns):
                        if not only or example.class_name in only:
                            yield source.name(item), convert(example)
            except FileError as error:
                problems.append(str(error))

    def cached(
        self, split: str, convert: Callable[[Example], cache.Entry], key: object = None
    ) -> cache.Cached:
        """Returns a converted split from the cache. `key` holds all that `convert` depends on."""
        return cache.cached(
            (self.cache_key(split), key),
            functools.partial(self.read, split, convert),
            keep_problems=self._settings.skip_bad_files,
        )

    def report(self, problems: Iterable[str]) -> None:
        """Raises one error for all bad files, or logs them if the settings say to skip them."""
        if not (problems := list(problems)):
            return
        lines = listed(problems, most=1000)
        if not self._settings.skip_bad_files:
            raise UsageError(
                f"cannot use {len(problems):,} of the files:{lines}\n"
                f"To go on without them, add --set data.skip_bad_files=true."
            )
        log.warning(f"Going on without {len(problems):,} of the files:{lines}")

    def _locate(self) -> Path | Download | Source:
        name, folder = self._settings.name, self._settings.dir
        location = DATASETS[name].default if folder is None else Path(folder)
        if isinstance(location, str):
            raise UsageError(f"{name} needs --data_dir. {location}")
        if isinstance(location, Path) and not location.exists():
            raise UsageError(f"--data_dir: {location} does not exist")
        return location
