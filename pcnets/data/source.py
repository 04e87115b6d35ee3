"""What a data set on disk tells the rest of the library, whatever its layout."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pcnets.io import Cloud

Axis = Literal["x", "y", "z"]


class Example(NamedTuple):
    """One labelled shape."""

    class_name: str
    cloud: Cloud
    subclass: str = ""


@dataclasses.dataclass(frozen=True)
class Source:
    """A data set's files, none of which has been read yet.

    Attributes:
        files: For "train", "test" and perhaps "val".
        read: Gives a split's examples in one of those files.
        up_axis: The axis that points up, if the layout settles it.
        class_of: A file's class, if it holds only one, so that unwanted ones need not be read.
        other_files: Those that `read` also depends on, such as a list of class names.
    """

    files: Mapping[str, Sequence[Path]]
    read: Callable[[Path, str], Iterable[Example]]
    up_axis: Axis | None = None
    class_of: Callable[[Path], str] | None = None
    other_files: Sequence[Path] = ()


def visible(paths: Iterable[Path]) -> list[Path]:
    """Sorts paths, without what file browsers and archivers leave behind."""
    litter = {"__macosx", "thumbs.db", "desktop.ini"}
    return sorted(p for p in paths if not p.name.startswith(".") and p.name.lower() not in litter)
