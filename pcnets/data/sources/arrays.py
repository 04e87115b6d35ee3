"""Clouds and labels that a caller gives in place of a folder."""

import copy
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pcnets import io
from pcnets._base import storage
from pcnets._base.errors import UsageError, in_file
from pcnets.data.sources.source import Example, InMemory, Labels, Source, checked_targets

type Pair = tuple[Sequence[Any] | Any, Sequence[Any] | Any]  # Clouds, and their labels.
type Arrays = Pair | Mapping[str, Pair]

_FORMS = 'data must be (clouds, labels), or such pairs under "train", "test" and perhaps "val"'


def source_of_arrays(arrays: Arrays, columns: io.Columns, labels: Labels) -> Source:
    """Checks a caller's data, and returns it as a source whose items stand in for files."""
    splits = arrays if isinstance(arrays, Mapping) else {"train": arrays}
    if "train" not in splits or set(splits) - {"train", "val", "test"}:
        raise UsageError(f"{_FORMS}, got {', '.join(map(str, splits))}")
    files: dict[str, list[InMemory]] = {}
    for split, pair in splits.items():
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not all(hasattr(each, "__len__") for each in pair):
            raise UsageError(_FORMS)
        if len(pair[0]) != len(pair[1]):
            raise UsageError(f"{split} has {len(pair[0])} clouds, but labels for {len(pair[1])}")
        files[split] = [
            _item(f"{split}[{number}]", given, label, columns, labels)
            for number, (given, label) in enumerate(zip(*pair, strict=True))
        ]
    if len({tuple(item.example.targets) for items in files.values() for item in items}) > 1:
        raise UsageError("every cloud must have the same targets, in the same order")
    if labels == "classes":
        return Source(files, class_of=lambda item: item.example.class_name)
    return Source(files)


def _item(name: str, given: Any, label: Any, columns: io.Columns, labels: Labels) -> InMemory:
    with in_file(name):
        cloud = io.as_cloud(given, columns)
        is_path = isinstance(given, str | os.PathLike)
        content = storage.content_digest(Path(given).expanduser()) if is_path else _digest(cloud)
        example = _EXAMPLES[labels](cloud, label)
    labels_key = _digest(example.cloud) if labels == "points" else repr(example.targets)
    return InMemory(name, content, example, labels_key)


def _with_class(cloud: io.Cloud, label: Any) -> Example:
    if np.size(label) != 1:
        raise UsageError(f"needs one label, got shape {np.shape(label)}")
    return Example(str(np.asarray(label).item()), cloud)


def _with_point_labels(cloud: io.Cloud, labels: Any) -> Example:
    if np.shape(labels) != cloud.points.shape[:1]:
        raise UsageError(f"needs a label for each of its points, got shape {np.shape(labels)}")
    fields = {k: v for k, v in cloud.fields.items() if io.names.plain(k) not in io.names.LABELS}
    return Example("", copy.replace(cloud, fields={**fields, "label": np.asarray(labels)}))


def _with_targets(cloud: io.Cloud, targets: Any) -> Example:
    if not isinstance(targets, Mapping):
        values = np.ravel(targets).tolist()
        names = [f"target_{n}" for n in range(len(values))] if len(values) > 1 else ["target"]
        targets = dict(zip(names, values, strict=False))
    return Example("", cloud, targets=checked_targets(targets))


_EXAMPLES = {"classes": _with_class, "points": _with_point_labels, "targets": _with_targets}


def _digest(cloud: io.Cloud) -> str:
    content = hashlib.sha256(repr(list(cloud.fields)).encode())
    for array in (cloud.points, *cloud.fields.values(), [] if cloud.faces is None else cloud.faces):
        array = np.asarray(array)
        content.update((array.astype(str) if array.dtype == object else array).tobytes())
    return content.hexdigest()[:16]
