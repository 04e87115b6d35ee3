"""Preprocessed splits on disk: every array in one file, to be mapped, and an index beside it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcnets._base import storage

FORMAT = 6  # Raise it when the files here, or what readers and preprocessing put in them, change.


class Entry(NamedTuple):
    """One item. Its arrays and `labels` make the split's fingerprint, and `not_finite` does not."""

    arrays: Sequence[np.ndarray]
    labels: Any  # As JSON.
    not_finite: int


class Cached(NamedTuple):
    """A split, and the errors of the files that could not be read."""

    names: list[str]
    entries: list[Entry]
    problems: list[str]
    fingerprint: str


type Prepare = Callable[[list[str]], Iterable[tuple[str, Entry]]]


def cached(key: object, prepare: Prepare, *, keep_problems: bool) -> Cached:
    """Returns the split under `key`. If it is new, `prepare` yields it and lists the bad files.

    A problem such as a lack of memory may pass, so a split with any is kept only on request.
    Otherwise it comes without its entries.
    """
    name = storage.digest(FORMAT, key)
    folder = storage.cached_folder("shapes", name, lambda folder: _write(folder, prepare))
    try:
        index = json.loads((folder / "index.json").read_text())
        if index["checksum"] != _checksum(folder, index):
            raise ValueError("it has changed")
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise storage.damaged(folder) from error
    if index["problems"] and not keep_problems:
        storage.discard(folder)  # Before it is mapped, after which Windows would refuse.
        return Cached([], [], index["problems"], index["fingerprint"])
    memory = _mapped(folder, index).data
    entries = [
        Entry([np.ndarray(size, dtype, memory, at) for size, dtype, at in places], *rest)
        for places, *rest in index["entries"]
    ]
    return Cached(index["names"], entries, index["problems"], index["fingerprint"])


def _write(folder: Path, prepare: Prepare) -> None:
    index: dict[str, Any] = {"names": [], "entries": [], "problems": []}
    content = hashlib.sha256()
    with (folder / "arrays").open("wb") as file:
        for name, (arrays, labels, not_finite) in prepare(index["problems"]):
            content.update(json.dumps(labels).encode())
            places = []
            for array in arrays:
                file.write(bytes(-file.tell() % array.itemsize))
                places.append((array.shape, array.dtype.str, file.tell()))
                file.write(raw := array.tobytes())
                content.update(raw)
            index["names"].append(name)
            index["entries"].append((places, labels, not_finite))
    index["fingerprint"] = content.hexdigest()
    index["checksum"] = _checksum(folder, index)
    storage.write_json(folder / "index.json", index)


def _mapped(folder: Path, index: dict[str, Any]) -> np.ndarray:
    return np.memmap(folder / "arrays", mode="r") if index["entries"] else np.empty(0, np.uint8)


def _checksum(folder: Path, index: dict[str, Any]) -> int:
    return storage.checksum([_mapped(folder, index)], index | {"checksum": None})
