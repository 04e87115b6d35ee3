"""Finds the point cloud files in a folder."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pcnets._base.errors import UsageError
from pcnets.io import files, formats

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini"}
_SIDE_FILES = {
    ".md", ".mtl", ".png", ".jpg", ".jpeg", ".pdf", ".html", ".json", ".toml", ".yaml", ".yml",
    ".xml", ".prj", ".lax", ".py", ".ipynb", ".label", ".labels", ".seg",
}  # fmt: skip
_NOTICES = {"readme", "license", "licence", "copying", "notes", "info", "metadata", "classes"}

RUN_FILE = "run.json"


def visible(paths: Iterable[Path]) -> list[Path]:
    """Sorts paths, and drops hidden files and those that file browsers and archivers leave."""
    return sorted(
        path for path in paths if path.name[:1] != "." and path.name.lower() not in _SYSTEM_FILES
    )


def subfolders(folder: Path) -> list[Path]:
    """Returns a folder's visible subfolders, sorted."""
    return [path for path in visible(folder.iterdir()) if path.is_dir()]


def files_under(folder: Path) -> Iterator[Path]:
    """Yields the files at any depth, except run folders, pictures, notes and side files.

    Links are followed. In a cycle of links each file comes once, by its real path if it has one.
    """
    return _walk(folder, {folder.resolve()})


def holds_points(path: Path) -> bool:
    """Returns whether a file reads as a cloud. A list of classes, for example, does not."""
    try:
        files.read(path)
    except UsageError:
        return False
    return True


def _walk(folder: Path, entered: set[Path]) -> Iterator[Path]:
    """`entered` holds the real paths of the root and of each link that has been followed."""
    for path in visible(folder.iterdir()):
        if path.is_dir():
            if not (path / RUN_FILE).exists() and not _closes_cycle(path, entered):
                entered.update([path.resolve()] * path.is_symlink())
                yield from _walk(path, entered)
        elif not (path.suffix.lower() in _SIDE_FILES or _is_notice(path) or _is_loop(path)):
            yield path


def _closes_cycle(path: Path, entered: set[Path]) -> bool:
    """Returns whether a folder is walked by another path, and leads back to where this one is."""
    target, here = path.resolve(), path.parent.resolve()
    if here.is_relative_to(target):
        return True
    if entered.isdisjoint([target, *target.parents] if path.is_symlink() else [target]):
        return False
    seen, waiting = {target}, [target]
    while waiting:
        found = {each.resolve() for each in subfolders(waiting.pop())} - seen
        if any(map(here.is_relative_to, found)):
            return True
        seen |= found
        waiting += found
    return False


def _is_loop(path: Path) -> bool:
    """Returns whether a link leads only to links."""
    return path.is_symlink() and path.resolve().is_symlink()


def _is_notice(path: Path) -> bool:
    """Returns whether a file is a note such as README.txt, and not a cloud of that name."""
    if path.stem.lower() not in _NOTICES:
        return False
    may_be_prose = path.suffix.lower() not in formats.FORMATS or formats.is_table(path)
    return may_be_prose and not holds_points(path)
