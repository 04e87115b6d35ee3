"""The ways in which data sets lie on disk. Each gives a `Source`, or None for another layout."""

from collections.abc import Callable, Mapping
from pathlib import Path

from pcnets._base.errors import UsageError, listed
from pcnets.data.sources.source import Source
from pcnets.io.folders import subfolders

type Layout = Callable[[Path], Source | None]


def find(folder: Path, layouts: Mapping[str, Layout]) -> Source:
    """Returns the data set in a folder, or one level down, where unpacking an archive leaves it.

    Args:
        folder: Where to look.
        layouts: The layouts to try, each under its description for the error message.
    """
    for places in ([folder], subfolders(folder)):
        sources = {path: _first_fit(path, layouts) for path in places}
        found = {path: source for path, source in sources.items() if source}
        if len(found) > 1:
            raise UsageError(f"{folder} holds several data sets; name one:{listed(list(found))}")
        if found:
            return found.popitem()[1]
    raise UsageError(f"{folder} holds no data in a layout that fits:{listed(list(layouts))}")


def _first_fit(folder: Path, layouts: Mapping[str, Layout]) -> Source | None:
    return next(filter(None, (layout(folder) for layout in layouts.values())), None)
