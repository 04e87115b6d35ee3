"""Preprocessed splits on disk: every array in one file, to be mapped, and an index beside it."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pcnets import progress, storage
from pcnets.data.preprocessing import Shape
from pcnets.data.shapes import Shapes
from pcnets.data.source import Example

_FORMAT = 1  # Raise it when the files here, or what readers and preprocessing put in them, change.
_DTYPES = np.float32, np.float32, np.int32, np.float32  # Of a shape's arrays.

Prepared = Iterable[tuple[Example, Shape]]


def cached(key: object, prepare: Callable[[], Prepared]) -> Shapes:
    """The split under `key`, which `prepare` gives if it is not in the cache yet."""
    name = storage.digest(_FORMAT, key)
    folder = storage.cached_folder("shapes", name, lambda folder: _write(folder, prepare()))
    try:
        index = json.loads((folder / "index.json").read_text())
        items = _mapped(folder / "arrays", index["sizes"])
    except (FileNotFoundError, TypeError, ValueError) as error:
        raise storage.damaged(folder) from error
    if index["not_finite"]:
        progress.say(f"Left out {index['not_finite']:,} points whose coordinates are not finite.")
    classes, labels = np.unique(index["classes"], return_inverse=True)
    sublabels = np.unique(["", *index["subclasses"]], return_inverse=True)[1][1:] - 1
    return Shapes(
        items, labels.astype(np.int32), sublabels, tuple(classes.tolist()), index["content"]
    )


def _write(folder: Path, prepared: Prepared) -> None:
    index: dict[str, Any] = {"classes": [], "subclasses": [], "sizes": [], "not_finite": 0}
    content = hashlib.sha256()
    with (folder / "arrays").open("wb") as file:
        for (class_name, cloud, subclass), shape in prepared:
            content.update(json.dumps([class_name, subclass]).encode())
            for array in shape:
                file.write(array.tobytes())
                content.update(array.tobytes())
            index["classes"].append(class_name)
            index["subclasses"].append(subclass)
            index["sizes"].append([array.shape for array in shape])
            index["not_finite"] += int((~np.isfinite(cloud.points)).any(axis=1).sum())
    (folder / "index.json").write_text(json.dumps({**index, "content": content.hexdigest()}))


def _mapped(path: Path, sizes: list[list[list[int]]]) -> list[Shape]:
    memory = np.memmap(path, mode="r").data if sizes else b""
    shapes, offset = [], 0
    for shape_sizes in sizes:
        arrays = []
        for size, dtype in zip(shape_sizes, _DTYPES, strict=True):
            arrays.append(np.ndarray(size, dtype, memory, offset))
            offset += arrays[-1].nbytes
        shapes.append(Shape(*arrays))
    return shapes
