"""One file of a map, which is read in parts several times and then written with its labels."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Int

from pcnets import io
from pcnets._base import progress, storage
from pcnets._base.errors import UsageError
from pcnets.data.scans import labels, measurements
from pcnets.data.settings import ScanSettings
from pcnets.inference import copies
from pcnets.inference.blocks import layout
from pcnets.inference.blocks.footprints import Footprint
from pcnets.inference.blocks.ranks import Intensities
from pcnets.io.formats import format_of
from pcnets.io.labelled import label_fields

type Labelled = tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]  # Labels and confidence.

_SAMPLED_POINTS = 200_000  # By which the meaning of a file's LAS class 1 is decided.


class Tile:
    """A file, and what a first pass over it has found.

    Attributes:
        cells: The cells of the map that it has points in.
        counts: How many it has in each.
    """

    def __init__(
        self, path: Path, footprint: Footprint, settings: ScanSettings, *, as_ply: bool, hold: bool
    ) -> None:
        """Takes a file to stream if it can, unless it is to be held in memory or become a PLY."""
        self.path, self.footprint, self._settings, self._as_ply = path, footprint, settings, as_ply
        self._identity = storage.identity(path)
        self._open_stream = None if hold or as_ply else format_of(path).stream
        self._held = io.read(path, columns=settings.columns) if hold else None
        self.cells, self.counts = np.empty((0, 2), np.int64), np.empty(0, np.int64)
        self._not_finite, self._keeps_class_1 = 0, None

    def survey(self, advance: Callable[[int], object]) -> Intensities:
        """Reads the file through, refuses it if it is bad, and counts its cells and intensities."""
        intensities, tallies, samples = Intensities(), [], []
        for part in self.parts():
            intensities.count(part, measurements.usable_points(part, self._settings)[0])
            rows, cells = self.located(part)
            tallies.append(layout.tally(cells))
            if len(tallies) > 8:
                tallies = [layout.tally(*map(np.concatenate, zip(*tallies, strict=True)))]
            if self._settings.keep_labels and self._open_stream:
                samples.append(self._sample(part))
            self._not_finite += len(part.points) - len(rows)
            advance(len(part.points))
        self.cells, self.counts = layout.tally(*map(np.concatenate, zip(*tallies, strict=True)))
        if samples and (found := labels.existing(joined(samples), self._settings)).is_asprs:
            self._keeps_class_1 = found.known[found.ids == labels.UNCLASSIFIED].any()
        return intensities

    def parts(self) -> Iterator[io.Cloud]:
        """Yields the file's points in order, in the same parts each time."""
        self._check_unchanged()
        if self._open_stream:
            yield from self._open_stream(self.path).parts()
        else:
            yield self._held or io.read(self.path, columns=self._settings.columns)

    def located(self, part: io.Cloud) -> tuple[Int[np.ndarray, " n"], layout.Cells]:
        """Returns the rows of a part's finite points, and their cells."""
        rows = np.flatnonzero(np.isfinite(part.points).all(axis=1))
        return rows, layout.cells_of(self.footprint.frame.on_map(part.points[rows]))

    def write(
        self, predicted: Callable[[io.Cloud], Labelled], ids: np.ndarray, file: BinaryIO
    ) -> None:
        """Writes the labelled copy, and asks for the model's labels of each part in turn."""
        progress.warn_not_finite(self._not_finite, self.path)
        self._check_unchanged()
        if self._open_stream:
            self._open_stream(self.path).append(
                file, lambda part: label_fields(self.path, *self._merged(part, predicted(part)))
            )
            return
        (cloud,) = self.parts()
        found, columns = self._merged(cloud, predicted(cloud)), self._settings.columns
        copies.write_whole(self.path, cloud, *found, ids, self._as_ply, columns, file)

    def _merged(self, part: io.Cloud, predicted: Labelled) -> Labelled:
        """Puts back the labels that are kept. What counts as one is decided for the whole file."""
        if not self._settings.keep_labels:
            return predicted
        ids, known, *_ = labels.existing(part, self._settings)
        if self._keeps_class_1 is not None:
            known = np.where(ids == labels.UNCLASSIFIED, self._keeps_class_1, known)
        return np.where(known, ids, predicted[0]), predicted[1] * ~known

    def _sample(self, part: io.Cloud) -> io.Cloud:
        """Returns evenly spaced points, and one of each class however rare it is."""
        spaced = np.arange(0, len(part.points), self.footprint.points // _SAMPLED_POINTS + 1)
        firsts = np.unique(part.fields["classification"], return_index=True)[1]
        return selected(part, np.union1d(spaced, firsts), part.header)

    def _check_unchanged(self) -> None:
        if storage.identity(self.path) != self._identity:
            raise UsageError(f"cannot be finished, since {self.path} has changed")


def selected(cloud: io.Cloud, rows: Int[np.ndarray, " n"], header: object = None) -> io.Cloud:
    """Returns some points with their fields."""
    fields = {name: values[rows] for name, values in cloud.fields.items()}
    return io.Cloud(cloud.points[rows], fields, header=header)


def joined(clouds: list[io.Cloud], header: object = None) -> io.Cloud:
    """Joins clouds that have the same fields, by default under the header of the first."""
    first = clouds[0]
    fields = {name: np.concatenate([each.fields[name] for each in clouds]) for name in first.fields}
    points = np.concatenate([each.points for each in clouds])
    return io.Cloud(points, fields, header=header or first.header)
