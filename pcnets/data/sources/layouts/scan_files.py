"""A folder of scans, whose labels are in a field, in a side file, or in the names of files."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcnets import io
from pcnets._base.errors import UsageError, in_file
from pcnets.data.sources.layouts import folders
from pcnets.data.sources.source import Source
from pcnets.io import Cloud, names, text
from pcnets.io.folders import files_under

_SUFFIXES = ".labels", ".label", ".seg"
_ANNOTATIONS = "Annotations"  # S3DIS has a file for each object of a room in such a folder.


def scans(root: Path) -> Source | None:
    """Files at any depth. A room of S3DIS is one scan, for which its first object's file stands."""
    paths, objects = list(files_under(root)), {}
    for path in paths:
        if path.parent.name == _ANNOTATIONS and re.fullmatch(r"\D+_\d+\.txt", path.name):
            objects.setdefault(path.parent, []).append(path)
    rooms = {files[0]: files for files in objects.values()}
    # Beside its objects a room has a copy of them all, without labels.
    skipped = {*objects, *(folder.parent for folder in objects)}
    paths = [
        path
        for path in paths
        if path in rooms or path.parent not in skipped or not _is_room_copy(path)
    ]
    side_files = {path: found for path in paths if (found := _side_file(path))}

    def read(path: Path, columns: io.Columns) -> Cloud:
        if path in rooms:
            return _room(rooms[path], columns)
        cloud = io.read(path, columns=columns)
        if path not in side_files:
            return cloud
        with in_file(side_files[path]):
            return _with_labels(cloud, _side_labels(side_files[path], len(cloud.points)))

    source = folders.flat(root, paths)
    others = [*side_files.values(), *(path for files in rooms.values() for path in files)]
    return source and copy.replace(source, read_cloud=read, other_files=others)


def _is_room_copy(path: Path) -> bool:
    """Returns whether a file is one of a room's objects, the whole room, or its heading."""
    return path.parent.name == _ANNOTATIONS or path.stem.startswith(path.parent.name)


def _side_file(path: Path) -> Path | None:
    """Returns the labels beside a file, or in a folder `labels` beside its own, as in KITTI."""
    places = path.parent, path.parent.parent / "labels"
    found = (
        place / f"{stem}{suffix}"
        for place in places
        for stem in (path.stem, path.name)
        for suffix in _SUFFIXES
    )
    return next(filter(Path.is_file, found), None)


def _side_labels(path: Path, count: int) -> np.ndarray:
    """Reads a label from each line, or from the lower half of SemanticKITTI's uint32."""
    if path.suffix == ".label" and path.stat().st_size % 4 == 0 and b"\0\0" in path.read_bytes():
        labels = (np.fromfile(path, "<u4") & 0xFFFF).astype(np.int64)
        labels[labels == 0] = -1  # Its id for no label.
    else:
        with text.opened(path) as file:
            labels = np.array(file.read().strip(text.TRAILING).splitlines())
    if len(labels) != count:
        raise UsageError(f"has {len(labels):,} labels, but its scan has {count:,} points")
    return labels


def _room(files: Sequence[Path], columns: io.Columns) -> Cloud:
    """Joins objects whose files are named for their classes, as `chair_1.txt` is."""
    clouds = [io.read(path, columns=columns) for path in files]
    if any(names.plain(name) in names.LABELS for name in clouds[0].fields):
        raise UsageError("has labels of its own, but lies in a folder Annotations, as in S3DIS")
    if len({tuple(cloud.fields) for cloud in clouds}) > 1:
        raise UsageError(f"the files of {files[0].parent} have different columns")
    fields = {
        name: np.concatenate([each.fields[name] for each in clouds]) for name in clouds[0].fields
    }
    if list(fields) == ["column_4", "column_5", "column_6"]:
        fields = dict(zip(names.COLORS[0], fields.values(), strict=True))
    classes = [re.sub(r"_\d+$", "", path.stem) for path in files]
    labels = np.repeat(classes, [len(cloud.points) for cloud in clouds])
    return _with_labels(Cloud(np.vstack([cloud.points for cloud in clouds]), fields), labels)


def _with_labels(cloud: Cloud, labels: np.ndarray) -> Cloud:
    fields = {name: x for name, x in cloud.fields.items() if names.plain(name) not in names.LABELS}
    return copy.replace(cloud, fields=fields | {"label": labels})
