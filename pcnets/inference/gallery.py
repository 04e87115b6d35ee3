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
from pcnets.inference.inputs import find_inputs
from pcnets.inference.predictor import Predictor


class Match(NamedTuple):
    file: Path
    similarity: float


class Gallery:
    """The descriptors of every shape under a folder. Each is computed once, and then cached.

    Attributes:
        files: Those that could be read.
        descriptors: A row for each.
        problems: The errors of the others.
    """

    def __init__(
        self,
        predictor: Predictor,
        folder: str | os.PathLike[str],
        *,
        up_axis: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        if not Path(folder).expanduser().is_dir():
            raise UsageError(f"the gallery {folder} is no folder")
        self.predictor, self.reading = predictor, predictor.reading(None, up_axis, columns)
        found = self._embedded([each.path for each in find_inputs([folder])])
        self.problems = [each for each in found.values() if isinstance(each, UsageError)]
        self.files = [path for path, each in found.items() if not isinstance(each, UsageError)]
        self.descriptors = np.array([found[path] for path in self.files])
        if not self.files:
            raise UsageError(f"no file of the gallery can be used:{listed(self.problems)}")
        if self.problems:
            log.warning(f"The gallery goes without these files:{listed(self.problems)}")

    def search(self, query: Any, top: int = 5) -> list[Match]:
        """The shapes most like a path, cloud or array, by the cosine of their descriptors."""
        settings = self.reading.settings
        descriptor = self.predictor.embed(query, up_axis=settings.up_axis, columns=settings.columns)
        if descriptor.ndim != 1:
            raise UsageError("search takes one shape at a time")
        return self._nearest(descriptor, top)

    def search_files(self, paths: Sequence[str | os.PathLike[str]], top: int) -> Iterator[Any]:
        """For each file, or each under a folder, its matches or else its `UsageError`."""
        files = [each.path for each in find_inputs(paths)]
        for file, found in zip(files, self.predictor.embed_each(files, self.reading), strict=True):
            if isinstance(found, UsageError):
                yield found
                continue
            matches = [
                {"file": str(path), "similarity": cosine}
                for path, cosine in self._nearest(found, top)
            ]
            yield {"file": str(file), "matches": matches}

    def _nearest(self, descriptor: Float[np.ndarray, " width"], top: int) -> list[Match]:
        if top < 1:
            raise UsageError(f"top must be at least 1, got {top}")
        similarities = np.minimum(self.descriptors @ descriptor, 1)
        best = np.argsort(-similarities, kind="stable")[:top]
        return [Match(self.files[place], float(similarities[place])) for place in best]

    def _embedded(self, paths: list[Path]) -> dict[Path, Any]:
        settings = self.reading.settings
        name = storage.digest(
            model_file.fingerprint(self.predictor), settings.up_axis, settings.columns
        )
        cache = storage.cache_dir("descriptors") / f"{name}.sqlite"
        keys = {path: path.exists() and storage.digest(storage.identity(path)) for path in paths}
        try:
            with closing(sqlite3.connect(cache, timeout=60, isolation_level=None)) as store:
                store.execute("PRAGMA synchronous = OFF")
                store.execute("CREATE TABLE IF NOT EXISTS shapes (key PRIMARY KEY, descriptor)")
                found: dict[Path, Any] = dict.fromkeys(paths)
                for path, key in keys.items():
                    for (row,) in store.execute(
                        "SELECT descriptor FROM shapes WHERE key = ?", [key]
                    ):
                        found[path] = np.frombuffer(row, np.float32)
                new = [path for path in paths if found[path] is None]
                results = self.predictor.embed_each(new, self.reading)
                for path, result in zip(
                    progress.bar(new, "Describing the gallery", "files"), results, strict=True
                ):
                    found[path] = result
                    if not isinstance(result, UsageError):
                        row = keys[path], result.astype(np.float32).tobytes()
                        store.execute("INSERT OR REPLACE INTO shapes VALUES (?, ?)", row)
        except sqlite3.OperationalError as error:
            raise UsageError(f"cannot use the cache {cache}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise storage.damaged(cache) from error
        return found
