"""The files in a folder that are meant as clouds."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pcnets._base.errors import UsageError
from pcnets.io import files, formats

_LITTER = {"__macosx", "thumbs.db", "desktop.ini"}
_COMPANIONS = {
    ".md", ".mtl", ".png", ".jpg", ".jpeg", ".pdf", ".html", ".json", ".toml", ".yaml", ".yml",
    ".xml", ".prj", ".lax", ".py", ".ipynb",
}  # fmt: skip
_NOTICES = {"readme", "license", "licence", "copying", "notes", "info", "metadata", "classes"}

RUN_FILE = "run.json"


def visible(paths: Iterable[Path]) -> list[Path]:
    """Sorts paths, without what file browsers and archivers leave behind."""
    return sorted(p for p in paths if not p.name.startswith(".") and p.name.lower() not in _LITTER)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in visible(folder.iterdir()) if path.is_dir()]


def files_under(folder: Path) -> Iterator[Path]:
    """All but runs, and the pictures, notes and side files that lie beside clouds."""
    for path in visible(folder.iterdir()):
        if path.is_dir():
            leads_back_up = folder.resolve().is_relative_to(path.resolve())
            if not leads_back_up and not (path / RUN_FILE).exists():
                yield from files_under(path)
        elif path.suffix.lower() not in _COMPANIONS and not _is_notice(path):
            yield path


def holds_points(path: Path) -> bool:
    """A list of classes is text too."""
    try:
        files.read(path)
    except UsageError:
        return False
    return True


def _is_notice(path: Path) -> bool:
    """A cloud may have such a name, and a damaged one must still be reported."""
    if path.stem.lower() not in _NOTICES:
        return False
    may_be_prose = path.suffix.lower() not in formats.FORMATS or formats.is_table(path)
    return may_be_prose and not holds_points(path)
