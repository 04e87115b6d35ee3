"""`<class>/{train,test}/<file>`, with an optional `val`."""

from collections.abc import Iterator
from pathlib import Path

from pcnets import io, progress
from pcnets.data.source import Example, Source, visible
from pcnets.errors import UsageError, listed

_SPLITS = {"train": "train", "val": "val", "validation": "val", "test": "test"}
_COMPANIONS = {".md", ".mtl", ".png", ".jpg", ".jpeg"}  # Lie beside shapes, and are none.


def class_folders(root: Path) -> Source | None:
    """Each folder is a class. Every shape in it must be in a split, so that none is dropped."""
    classes = [path for path in visible(root.iterdir()) if path.is_dir()]
    if not any(part.name.lower() in _SPLITS for folder in classes for part in folder.iterdir()):
        return None
    files: dict[str, list[Path]] = {}
    filled, strays = set(), []
    for path in _files_under(root):
        class_name, *inside = path.relative_to(root).parts
        if inside and inside[0].lower() in _SPLITS:
            files.setdefault(_SPLITS[inside[0].lower()], []).append(path)
            filled.add(class_name)
        elif path.suffix.lower() in io.READERS:
            strays.append(path)
    for folder in classes:
        if folder.name not in filled:
            progress.say(f"{folder} is no class, since it has no files in train, val or test.")
    if strays:
        raise UsageError(f"these are in no <class>/train, val or test folder:{listed(strays)}")

    def class_of(path: Path) -> str:
        return path.relative_to(root).parts[0]

    return Source(
        files, lambda path, _: [Example(class_of(path), io.read(path))], class_of=class_of
    )


def _files_under(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for child in visible(path.iterdir()):
            yield from _files_under(child)
    elif path.suffix.lower() not in _COMPANIONS:
        yield path
