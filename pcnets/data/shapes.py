"""One split of a data set, preprocessed once and then mapped from the cache."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Int

from pcnets import progress, storage
from pcnets.errors import UsageError, listed

_FORMAT = 1  # Raise it when the files here, or what readers and preprocessing put in them, change.


@dataclasses.dataclass(frozen=True)
class Shapes:
    """Labelled shapes of any sizes.

    Attributes:
        rows: Every shape's points, with their normals if those were asked for.
        spans: Where each shape begins and ends in `rows`.
        labels: Indices into `classes`.
        classes: Names.
        fingerprint: Changes with the shapes and their classes, but not with where they lie.
    """

    rows: Float32[np.ndarray, "total columns"]
    spans: Int[np.ndarray, "shapes 2"]
    labels: Int[np.ndarray, " shapes"]
    classes: tuple[str, ...]
    fingerprint: str

    def __len__(self) -> int:
        return len(self.labels)

    def draw(self, item: int, count: int, seed: Sequence[int]) -> Float32[np.ndarray, "n columns"]:
        """A random `count` of a shape's rows, or all if it has no more."""
        rows = self.rows[slice(*self.spans[item])]
        if len(rows) <= count:
            return rows
        return rows[np.random.default_rng(seed).choice(len(rows), count, replace=False)]

    def select(self, items: Int[np.ndarray, " chosen"]) -> "Shapes":
        """Some of the shapes."""
        return dataclasses.replace(self, spans=self.spans[items], labels=self.labels[items])

    def labelled_by(self, classes: Sequence[str]) -> "Shapes":
        """The same shapes, with labels that index a model's classes."""
        if unknown := [name for name in self.classes if name not in classes]:
            raise UsageError(
                f"there are shapes to score of classes not trained on:{listed(unknown)}"
            )
        labels = np.array([classes.index(name) for name in self.classes], np.int32)[self.labels]
        return dataclasses.replace(self, labels=labels, classes=tuple(classes))


def cached(key: object, prepared: Callable[[], Iterable[tuple[str, np.ndarray, int]]]) -> Shapes:
    """The shapes under `key`, taken from `prepared` if they are not in the cache yet.

    That gives each shape's class, its rows, and the number of its points that were not finite.
    """
    name = storage.digest(_FORMAT, key)
    folder = storage.cached_folder("shapes", name, lambda folder: _write(folder, prepared()))
    try:
        index = json.loads((folder / "index.json").read_text())
        ends = np.cumsum(index["counts"])
        rows = np.memmap(folder / "rows", np.float32, "r", shape=(ends[-1], index["columns"]))
    except (OSError, ValueError) as error:
        raise UsageError(f"the cache {folder} is damaged; delete it to have it rebuilt") from error
    if index["not_finite"]:
        progress.say(f"Left out {index['not_finite']:,} points whose coordinates are not finite.")
    classes, labels = np.unique(index["class_names"], return_inverse=True)
    spans = np.column_stack([ends - index["counts"], ends])
    return Shapes(
        np.asarray(rows), spans, labels.astype(np.int32), tuple(classes.tolist()), index["content"]
    )


def _write(folder: Path, shapes: Iterable[tuple[str, np.ndarray, int]]) -> None:
    index = {"class_names": [], "counts": [], "not_finite": 0}
    content = hashlib.sha256()
    with (folder / "rows").open("wb") as file:
        for class_name, rows, not_finite in shapes:
            file.write(rows.tobytes())
            content.update(class_name.encode(errors="replace") + rows.tobytes())
            index["class_names"].append(class_name)
            index["counts"].append(len(rows))
            index["columns"] = rows.shape[1]
            index["not_finite"] += not_finite
    (folder / "index.json").write_text(json.dumps({**index, "content": content.hexdigest()}))
