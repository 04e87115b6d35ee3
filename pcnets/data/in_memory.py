"""Arrays that a caller gives in place of a folder."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pcnets import io
from pcnets._base import storage
from pcnets._base.errors import UsageError, in_file
from pcnets.data.source import Example, InMemory, Source

type Pair = tuple[Sequence[Any] | Any, Sequence[Any] | Any]  # Clouds, and their labels.
type Arrays = Pair | Mapping[str, Pair]

_FORMS = 'data must be (clouds, labels), or such pairs under "train", "test" and perhaps "val"'


def source(arrays: Arrays, columns: io.Columns, *, per_point: bool) -> Source:
    splits = arrays if isinstance(arrays, Mapping) else {"train": arrays}
    if "train" not in splits or set(splits) - {"train", "val", "test"}:
        raise UsageError(f"{_FORMS}, got {', '.join(map(str, splits))}")
    files = {}
    for split, pair in splits.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(_FORMS)
        if len(pair[0]) != len(pair[1]):
            raise UsageError(f"{split} has {len(pair[0])} clouds, but labels for {len(pair[1])}")
        files[split] = [
            _item(f"{split}[{number}]", cloud, label, columns, per_point)
            for number, (cloud, label) in enumerate(zip(*pair, strict=True))
        ]
    return Source(files, class_of=None if per_point else lambda item: item.example.class_name)


def _item(name: str, given: Any, label: Any, columns: io.Columns, per_point: bool) -> InMemory:
    with in_file(name):
        cloud, label = io.as_cloud(given, columns), np.asarray(label)
        key = (
            storage.content_digest(Path(given).expanduser())
            if isinstance(given, str | os.PathLike)
            else _digest(cloud)
        )
        if per_point:
            if label.shape != cloud.points.shape[:1]:
                raise UsageError(f"needs a label for each of its points, got shape {label.shape}")
            fields = {
                k: v for k, v in cloud.fields.items() if io.names.plain(k) not in io.names.LABELS
            }
            return InMemory(
                name,
                key,
                Example("", io.Cloud(cloud.points, {**fields, "label": label})),
                hashlib.sha256(label.tobytes()).hexdigest(),
            )
        if label.size != 1:
            raise UsageError(f"needs one label, got shape {label.shape}")
        return InMemory(name, key, Example(str(label.item()), cloud))


def _digest(cloud: io.Cloud) -> str:
    content = hashlib.sha256(repr(list(cloud.fields)).encode())
    for array in (cloud.points, *cloud.fields.values(), [] if cloud.faces is None else cloud.faces):
        content.update(np.asarray(array).tobytes())
    return content.hexdigest()[:16]
