"""From a `[data]` section to its files, and through each of them once."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from pcnets._base import limits, progress, storage
from pcnets._base.errors import FileError, UsageError, in_file, listed
from pcnets._base.progress import log
from pcnets.data import cache, in_memory, layouts, splitting
from pcnets.data.datasets import DATASETS
from pcnets.data.download import Download, as_folder
from pcnets.data.settings import AnyDataSettings
from pcnets.data.source import Example, InMemory, Source, contents


class Origin(contextlib.ExitStack):
    """A data set, open for reading.

    Args:
        settings: Name it.
        arrays: Take the place of its folder.
        trained_on: For scoring a model: the contents of the files that it must not be scored on.
    """

    def __init__(
        self,
        settings: AnyDataSettings,
        arrays: in_memory.Arrays | None = None,
        trained_on: Collection[str] | None = None,
    ) -> None:
        super().__init__()
        self.settings, self.dataset, self._trained_on = (
            settings,
            DATASETS[settings.name],
            trained_on,
        )
        self.is_users = self.dataset.num_classes is None or arrays is not None
        self._place = self._locate(arrays)

    @functools.cached_property
    def source(self) -> Source:
        """Found only when needed, so that an archive whose splits are cached stays packed."""
        source = self._place
        if not isinstance(source, Source):
            path = source.fetch() if isinstance(source, Download) else source
            source = layouts.find(self.enter_context(as_folder(path)), self.dataset.layouts)
        if source.class_of:
            classes = {source.class_of(item) for items in source.files.values() for item in items}
            limits.SHAPE_CLASSES.check(len(classes), "the data")
        if not self.is_users:
            return source
        if self._trained_on is not None:
            return splitting.for_scoring(source, self._trained_on)
        return splitting.for_training(source, self.settings.test, self.settings.validation)

    def identity(self, split: str) -> object:
        """For cache keys: changes with the split's files, and with how they are read."""
        place, settings = self._place, self.settings
        if self.is_users:
            items = self.source.files.get(split, [])
            classes = self.source.class_of and list(map(self.source.class_of, items))
            classes = classes or [item.labels for item in items if isinstance(item, InMemory)]
            files = settings.dir, list(map(self.source.name, items)), classes, contents(items)
        elif isinstance(place, Download):
            files = list(place.checksums.values())
        elif isinstance(place, Path) and place.is_file():
            files = storage.identity(place)
        else:
            paths = [*self.source.files.get(split, []), *self.source.other_files]
            files = [storage.identity(path) for path in paths if isinstance(path, Path)]
        return files, split, settings.name, settings.up_axis, settings.columns

    def read[Result](
        self, split: str, prepare: Callable[[Example], Result], problems: list[str]
    ) -> Iterator[tuple[str, Result]]:
        """Each example's name and what `prepare` makes of it. Failures go in `problems`."""
        source, only = self.source, self.dataset.only
        items = source.files.get(split, [])
        if only and source.class_of:
            items = [item for item in items if source.class_of(item) in only]
        for item in progress.bar(items, f"Reading the {split} split", "files"):
            try:
                with in_file(item):
                    for example in source.examples(item, split, self.settings.columns):
                        if not only or example.class_name in only:
                            yield source.name(item), prepare(example)
            except FileError as error:
                problems.append(str(error))

    def cached(
        self, split: str, prepare: Callable[[Example], cache.Entry], key: object = None
    ) -> cache.Cached:
        """What `prepare` makes of a split, once for each `key` that decides it."""
        return cache.cached(
            (self.identity(split), key),
            functools.partial(self.read, split, prepare),
            keep_problems=self.settings.skip_bad_files,
        )

    def settle(self, problems: Iterable[str]) -> None:
        """Stops at bad files, unless the settings say to go on without them."""
        if not (problems := list(problems)):
            return
        lines = listed(problems, most=1000)
        if not self.settings.skip_bad_files:
            raise UsageError(
                f"cannot use {len(problems):,} of the files:{lines}\n"
                f"To go on without them, add --set data.skip_bad_files=true."
            )
        log.warning(f"Going on without {len(problems):,} of the files:{lines}")

    def _locate(self, arrays: in_memory.Arrays | None) -> Path | Download | Source:
        settings = self.settings
        if arrays is not None:
            if settings.dir is not None or self.dataset.labels == "parts":
                raise UsageError("data= takes the place of data_dir in a custom_* experiment")
            return in_memory.source(
                arrays, settings.columns, per_point=self.dataset.labels == "points"
            )
        place = self.dataset.origin if settings.dir is None else Path(settings.dir)
        if isinstance(place, str):
            raise UsageError(f"{settings.name} needs --data_dir. {place}")
        if isinstance(place, Path) and not place.exists():
            raise UsageError(f"--data_dir: {place} does not exist")
        return place
