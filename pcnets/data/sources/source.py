"""What a data set tells the rest of the library, whatever its layout."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pcnets import io
from pcnets._base import limits, storage
from pcnets._base.errors import UsageError
from pcnets.data.coordinates import Axis
from pcnets.io import Cloud

# What a data set gives: a class or targets for each shape, or labels for the points of shapes
# (parts) or of scans.
type Labels = Literal["classes", "targets", "parts", "points"]

_LARGEST_TARGET = 1e30  # Networks compute in float32.


class Example(NamedTuple):
    """One cloud, with its class or its targets unless its points have the labels."""

    class_name: str
    cloud: Cloud
    subclass: str = ""
    targets: Mapping[str, float] = {}


@dataclasses.dataclass(frozen=True)
class InMemory:
    """An example that a caller gave, which stands in for a file."""

    name: str
    content: str  # A hash of the cloud.
    example: Example
    labels_key: str  # A hash of its targets, or of its points' labels.

    def __str__(self) -> str:
        return self.name


type Item = Path | InMemory


@dataclasses.dataclass(frozen=True)
class Source:
    """A data set's files, none of which has been read yet.

    Attributes:
        files: The files of "train", "test" and perhaps "val".
        read: Gives a split's examples in one of those files, if `pcnets.read` does not.
        read_cloud: Otherwise reads the one cloud of a file.
        up_axis: The axis that points up, if the layout settles it.
        faces_backwards: Whether its shapes, once z is up, face away from the original edition's.
        class_of: Gives a file's class, if it holds only one.
        targets_of: Gives a file's targets, for regression.
        other_files: Files that the labels depend on, such as a list of class names.
        root: The folder that the files' names are relative to.
    """

    files: Mapping[str, Sequence[Item]]
    read: Callable[[Any, str], Iterable[Example]] | None = None
    read_cloud: Callable[..., Cloud] = io.read
    up_axis: Axis | None = None
    class_of: Callable[[Any], str] | None = None
    targets_of: Callable[[Any], Mapping[str, float]] | None = None
    other_files: Sequence[Path] = ()
    root: Path | None = None
    faces_backwards: bool = False

    def examples(self, item: Item, split: str, columns: io.Columns) -> Iterable[Example]:
        if isinstance(item, InMemory):
            return [item.example]
        if self.read:
            return self.read(item, split)
        class_name = self.class_of(item) if self.class_of else ""
        targets = self.targets_of(item) if self.targets_of else {}
        return [Example(class_name, self.read_cloud(item, columns=columns), targets=targets)]

    def name(self, item: Item) -> str:
        if isinstance(item, InMemory):
            return item.name
        return item.relative_to(self.root).as_posix() if self.root else item.name


def checked_targets(targets: Mapping[Any, Any]) -> dict[str, float]:
    """Converts targets to numbers by name, or raises `UsageError` for one that is not finite."""
    numbers = {}
    for name, value in targets.items():
        try:
            numbers[str(name)] = float(value)
        except TypeError, ValueError:
            numbers[str(name)] = math.nan
        if not abs(numbers[str(name)]) < _LARGEST_TARGET:
            raise UsageError(f"has {value!r} for {name}, which must be a finite number")
    if not numbers or "file" in numbers:  # Results give the file under that name.
        raise UsageError("needs a target, by another name than file")
    return numbers


def content_keys(items: Sequence[Item]) -> list[str]:
    """Returns a hash of each item's content, which does not depend on its path."""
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
    """Hashes a file once, though splitting asks for each subset of the files."""
    return storage.content_digest(Path(identity[0]))


def _is_usable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.stat().st_size <= limits.FILE_BYTES.most
