"""Ordinary files in folders that are named for classes and splits."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from pcnets._base.errors import UsageError, listed
from pcnets._base.progress import log
from pcnets.data.sources.source import Source
from pcnets.io.folders import files_under, holds_points, subfolders
from pcnets.io.provenance import RECORDS_FOLDER, prediction_record

_SPLITS = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test", "eval": "test",
}  # fmt: skip

_GENERIC_WORDS = {
    "set", "split", "data", "dataset", "files", "samples", "shapes", "models", "meshes", "clouds",
    "points", "scans",
}  # fmt: skip

# From the folders above a file to its class and its split, or None if it has no place.
type Placing = Callable[[tuple[str, ...]], tuple[str, str | None] | None]


def class_then_split(root: Path) -> Source | None:
    """`<class>/{train,test}/<file>`."""
    parts = [part for folder in subfolders(root) for part in subfolders(folder)]
    splits = {(part.parent.name, part.name): _split(part) for part in parts}
    if 2 * sum(map(bool, splits.values())) <= len(parts):  # A train may be a class of vehicles.
        return None
    for folder in subfolders(root):
        if not any(True for part in subfolders(folder) for _ in files_under(part)):
            log.warning(f"{folder} is no class, since it has no files in train, val or test.")
    return _source(
        root, lambda above: (above[0], splits[above[0], above[1]]) if above[1:] else None
    )


def split_then_class(root: Path) -> Source | None:
    """`{train,test}/<class>/<file>`."""
    splits = {folder: split for folder in subfolders(root) if (split := _split(folder))}
    if all(_split(part) for folder in splits for part in subfolders(folder)):
        if splits and len(splits) == len(subfolders(root)):
            raise UsageError(f"{min(splits)} must hold a folder for each class")
        return None
    return _source(
        root, lambda above: (above[1], splits.get(root / above[0])) if above[1:] else None
    )


def classes_alone(root: Path) -> Source | None:
    """`<class>/<file>`. A lone folder of folders is what unpacking an archive leaves."""
    folders = [folder for folder in subfolders(root) if any(files_under(folder))]
    if not folders or (len(folders) == 1 and subfolders(folders[0])):
        return None
    return _source(root, lambda above: (above[0], "train") if above else None)


def flat(root: Path, paths: Sequence[Path]) -> Source | None:
    """Files at any depth. Either all are under train, val and test folders, or none is."""
    if not paths:
        return None
    is_split = any(_split_of_path(path.relative_to(root).parts[:-1]) for path in paths)
    default = None if is_split else "train"
    return _source(root, lambda above: ("", _split_of_path(above) or default), paths, classes=False)


def _source(
    root: Path, place: Placing, paths: Sequence[Path] = (), *, classes: bool = True
) -> Source:
    """Gives each file its class and split. A cloud that has none is an error, never dropped."""
    files: dict[str, list[Path]] = {}
    class_of, strays = {}, []
    paths = paths or list(files_under(root))
    if predicted := set(filter(prediction_record, paths)):
        log.warning(
            f"Left out {len(predicted):,} files that a model labelled, such as {min(predicted)}. "
            f"To use them, delete the {RECORDS_FOLDER} folder beside them."
        )
    for path in (path for path in paths if path not in predicted):
        class_of[path], split = place(path.relative_to(root).parts[:-1]) or ("", None)
        if split:
            files.setdefault(split, []).append(path)
        elif holds_points(path):
            strays.append(path)
    if strays:
        kind = "a class and a split" if classes else "train, val or test"
        raise UsageError(
            f"these are not in the folders of {kind}, as the rest are:{listed(strays)}"
        )
    return Source(files, class_of=class_of.__getitem__ if classes else None, root=root)


def _split(folder: Path) -> str | None:
    """Returns the split that a folder names: `train_scans` does, but `test_tube` does not.

    Another word is allowed if a sibling differs only in its split: `ply_test` beside `ply_train`.
    """
    splits, rest = _words(folder.name)
    if len(splits) != 1:
        return None
    siblings = (_words(sibling.name) for sibling in subfolders(folder.parent)) if rest else ()
    has_twin = any(other and other != splits and same == rest for other, same in siblings)
    return splits.pop() if has_twin or not rest else None


def _words(name: str) -> tuple[set[str], set[str]]:
    """Returns the splits that a name mentions, and its other meaningful words."""
    words = set(re.findall("[a-z]+", name.lower())) - _GENERIC_WORDS
    return {_SPLITS[word] for word in words & _SPLITS.keys()}, words - _SPLITS.keys()


def _split_of_path(above: tuple[str, ...]) -> str | None:
    """Returns the split that a path names most plainly: `train_station/test` is a test folder."""
    mentions = [(splits, rest) for splits, rest in map(_words, above) if len(splits) == 1]
    return min(mentions, key=lambda each: bool(each[1]))[0].pop() if mentions else None
