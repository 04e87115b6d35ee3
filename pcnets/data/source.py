"""What a data set tells the rest of the library, whatever its layout."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pcnets import io
from pcnets._base import limits, storage
from pcnets.io import Cloud

type Axis = Literal["x", "y", "z"]


class Example(NamedTuple):
    """One shape with its class, or a scan without one."""

    class_name: str
    cloud: Cloud
    subclass: str = ""


@dataclasses.dataclass(frozen=True)
class InMemory:
    """Stands for a file."""

    name: str
    content: str  # As `contents` gives it.
    example: Example
    labels: str = ""  # A key for those of its points.

    def __str__(self) -> str:
        return self.name


type Item = Path | InMemory


@dataclasses.dataclass(frozen=True)
class Source:
    """A data set's files, none of which has been read yet.

    Attributes:
        files: For "train", "test" and perhaps "val".
        read: Gives a split's examples in one of those files, if `pcnets.read` does not.
        up_axis: The axis that points up, if the layout settles it.
        class_of: A file's class, if it holds only one, so that unwanted ones need not be read.
        other_files: Those that `read` also depends on, such as a list of class names.
        root: What the files' names are given from.
    """

    files: Mapping[str, Sequence[Item]]
    read: Callable[[Any, str], Iterable[Example]] | None = None
    up_axis: Axis | None = None
    class_of: Callable[[Any], str] | None = None
    other_files: Sequence[Path] = ()
    root: Path | None = None

    def examples(self, item: Item, split: str, columns: io.Columns) -> Iterable[Example]:
        if isinstance(item, InMemory):
            return [item.example]
        if self.read:
            return self.read(item, split)
        return [
            Example(self.class_of(item) if self.class_of else "", io.read(item, columns=columns))
        ]

    def name(self, item: Item) -> str:
        if isinstance(item, InMemory):
            return item.name
        return item.relative_to(self.root).as_posix() if self.root else item.name


def contents(items: Sequence[Item]) -> list[str]:
    """A key for each item, which follows what it holds and not where it lies."""
    paths = [item for item in items if isinstance(item, Path)]
    if len(paths) < len(items) or not paths:
        return [item.content for item in items if isinstance(item, InMemory)]
    # A file that cannot be used is reported when it is read, with the other bad ones.
    known = [storage.identity(path) if _is_usable(path) else None for path in paths]
    return storage.cached_json(
        "digests", storage.digest(*known), lambda: [_digest(each) if each else "" for each in known]
    )


@functools.cache
def _digest(identity: tuple[Any, ...]) -> str:
    """Splitting asks again for each subset of the files."""
    return storage.content_digest(Path(identity[0]))


def _is_usable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.stat().st_size <= limits.FILE_BYTES.most
