"""Reads and copies a LAS file in parts, so that memory does not follow its size."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float64

from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets.io.cloud import Cloud
from pcnets.io.formats.las import append, clouds, points
from pcnets.io.formats.las.container import Container
from pcnets.io.original import Fields


class Stream:
    """A file whose header has been read. Every pass over it gives the same parts.

    Attributes:
        count: The number of points.
        corners: The lowest and the highest coordinates, as the header states them.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._identity = path, storage.identity(path)
        with path.open("rb") as file:
            self._container = Container.read(file)
            self._header = clouds.parse_header(self._container)
            self._octree = points.copc_chunks(file, self._container)
        self.count: int = self._container.point_count
        self.corners: Float64[np.ndarray, "2 3"] = np.array([self._header.mins, self._header.maxs])

    def blank(self) -> Cloud:
        """Returns a cloud with the file's header and fields, and no points."""
        return self._cloud(np.zeros((0, self._container["point_size"]), np.uint8))

    def parts(self) -> Iterator[Cloud]:
        """Yields the points in the file's order, about a million at a time."""
        return map(self._cloud, self._rows())

    def append(self, file: BinaryIO, new: Callable[[Cloud], Fields]) -> None:
        """Writes what `append_to_las` would, and asks for the new fields of each part in turn."""
        parts = ((rows, new(self._cloud(rows))) for rows in self._rows())
        container = copy.deepcopy(self._container)
        with storage.nameless_file() as scratch:
            append.write_extended(file, container, self._header, parts, self._octree, scratch)

    def _rows(self) -> Iterator[points.Rows]:
        with self._path.open("rb") as file:
            for rows in points.read_parts(file, self._container, self._octree):
                if storage.identity(self._path) != self._identity:
                    raise UsageError(f"cannot be finished, since {self._path} has changed")
                yield rows

    def _cloud(self, rows: points.Rows) -> Cloud:
        return clouds.to_cloud(self._container, self._header, rows)
