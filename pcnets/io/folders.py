"""The files in a folder that are meant as clouds."""

from collections.abc import Iterable, Iterator
from pathlib import Path

_LITTER = {"__macosx", "thumbs.db", "desktop.ini"}
_COMPANIONS = {
    ".md", ".mtl", ".png", ".jpg", ".jpeg", ".pdf", ".html", ".json", ".toml", ".yaml", ".yml",
    ".xml", ".prj", ".lax", ".py", ".ipynb",
}  # fmt: skip
_NOTICES = {"readme", "license", "licence", "copying"}


def visible(paths: Iterable[Path]) -> list[Path]:
    """Sorts paths, without what file browsers and archivers leave behind."""
    return sorted(p for p in paths if not p.name.startswith(".") and p.name.lower() not in _LITTER)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in visible(folder.iterdir()) if path.is_dir()]


def files_under(folder: Path) -> Iterator[Path]:
    """All but the pictures, notes and side files that lie beside clouds."""
    for path in visible(folder.iterdir()):
        if path.is_dir():
            if not folder.resolve().is_relative_to(path.resolve()):  # A link may lead back up.
                yield from files_under(path)
        elif path.suffix.lower() not in _COMPANIONS and path.stem.lower() not in _NOTICES:
            yield path
