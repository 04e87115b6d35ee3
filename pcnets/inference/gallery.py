"""A folder of shapes to search."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from pcnets._base import progress, storage
from pcnets._base.errors import UsageError, listed
from pcnets._base.progress import log
from pcnets.inference import model_file
from pcnets.inference.files import find_files
from pcnets.inference.pipeline import InputOptions, OnError, as_list
from pcnets.inference.predictor import Predictor


class Match(NamedTuple):
    """A file of a gallery, and the cosine of its descriptor and the query's."""

    file: Path
    similarity: float


class Gallery:
    """A folder of shapes to search. Each file's descriptor is computed once, and then cached.

    Args:
        predictor: Any classifier.
        folder: Holds the shapes at any depth. They need no labels.
        up_axis: "x", "y" or "z", if not that of the training data.
        columns: Names for the columns of tables, if not those of the training data.
        orientation: What you know of the poses of shapes and queries, as for `Predictor.predict`.

    Attributes:
        files: The files that could be read.
        descriptors: A row for each of those.
        problems: The errors of the other files.
    """

    def __init__(
        self,
        predictor: Predictor,
        folder: str | os.PathLike[str],
        *,
        up_axis: str | None = None,
        columns: Sequence[str] | None = None,
        orientation: str | None = None,
    ) -> None:
        if not Path(folder).expanduser().is_dir():
            raise UsageError(f"the gallery {folder} is no folder")
        if predictor.experiment.task.kind.per_point:
            raise UsageError("a search needs a classifier, and this model labels points")
        self.predictor = predictor
        self.problems: list[UsageError] = []
        options = InputOptions(up_axis=up_axis, columns=columns, orientation=orientation)
        self._pipeline, self._key = (
            predictor.pipeline(options, embed=True),
            model_file.results_key(predictor, options),
        )
        paths = [each.path for each in find_files([folder])]
        found = self._embedded(paths)
        self.files = [path for path in paths if path in found]
        self.descriptors = np.array([found[path] for path in self.files])
        if not self.files:
            raise UsageError(f"no file of the gallery can be used:{listed(self.problems)}")
        if self.problems:
            log.warning(f"The gallery goes without these files:{listed(self.problems)}")

    def search(self, query: Any, top: int = 5) -> list[Match]:
        """Finds the shapes that are most like a query, by the cosine of their descriptors.

        Args:
            query: A path, a `Cloud`, or an array with a row for each point.
            top: How many matches to return, the most similar first.
        """
        if as_list(query) is not None:
            raise UsageError("search takes one shape at a time")
        ((_, descriptor),) = self._pipeline.run([query])
        return self._nearest(descriptor, top)

    def search_files(
        self, paths: Sequence[str | os.PathLike[str]], top: int, on_error: OnError
    ) -> Iterator[tuple[Path, list[Match]]]:
        """Yields each file, or each under a folder, with its matches. Errors go to `on_error`."""
        files = [each.path for each in find_files(paths)]
        for file, descriptor in self._pipeline.run(files, on_error):
            yield file, self._nearest(descriptor, top)

    def _nearest(self, descriptor: Float[np.ndarray, " width"], top: int) -> list[Match]:
        if top < 1:
            raise UsageError(f"top must be at least 1, got {top}")
        similarities = np.minimum(self.descriptors @ descriptor, 1)
        best = np.argsort(-similarities, kind="stable")[:top]
        return [Match(self.files[place], float(similarities[place])) for place in best]

    def _embedded(self, paths: list[Path]) -> dict[Path, np.ndarray]:
        """Returns the descriptors of the files that can be read, from the cache if it has them."""
        cache = storage.cache_dir("descriptors") / f"{self._key}.sqlite"
        keys = {path: path.exists() and storage.digest(storage.identity(path)) for path in paths}
        try:
            with closing(sqlite3.connect(cache, timeout=60, isolation_level=None)) as store:
                store.execute("PRAGMA synchronous = OFF")
                store.execute("CREATE TABLE IF NOT EXISTS shapes (key PRIMARY KEY, descriptor)")
                query = "SELECT descriptor FROM shapes WHERE key = ?"
                found = {
                    path: np.frombuffer(row, np.float32)
                    for path, key in keys.items()
                    for (row,) in store.execute(query, [key])
                }
                new = [path for path in paths if path not in found]
                bar = progress.bar(new, "Describing the gallery", "files")
                for path, descriptor in self._pipeline.run(bar, self.problems.append):
                    found[path] = descriptor
                    row = keys[path], descriptor.astype(np.float32).tobytes()
                    store.execute("INSERT OR REPLACE INTO shapes VALUES (?, ?)", row)
        except sqlite3.OperationalError as error:
            raise UsageError(f"cannot use the cache {cache}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise storage.damaged(cache) from error
        return found
