"""Goes over a map block by block, and finishes each file as soon as its last block is done.

A file is dealt out to its blocks when the first of them comes up, so the shelf holds only the
edge of the work.
"""

import contextlib
import dataclasses
import functools
import io
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from pcnets._base import progress, storage
from pcnets._base.errors import FileError, UsageError, in_file
from pcnets._base.progress import log
from pcnets.data.scans import features
from pcnets.inference.blocks import layout
from pcnets.inference.blocks.footprints import Footprint
from pcnets.inference.blocks.ranks import Intensities
from pcnets.inference.blocks.scoring import BlockScorer
from pcnets.inference.blocks.shelf import Shelf
from pcnets.inference.blocks.tiles import Labelled, Tile, joined, selected
from pcnets.inference.copies import Fill
from pcnets.inference.pipeline import OnError, Pipeline, reported
from pcnets.io import Cloud


class _Origin(NamedTuple):
    """Where some of a block's points came from, and which of them are not in its margin."""

    path: Path
    part: int
    rows: Int[np.ndarray, " n"]
    is_own: Bool[np.ndarray, " n"]


def label_by_blocks(
    pipeline: Pipeline,
    footprints: Mapping[Path, Footprint],
    wanted: set[Path],
    as_ply: bool,
    on_error: OnError,
) -> Iterator[tuple[Path, int, Fill]]:
    """Yields each wanted file of a map, its number of points, and what writes its labelled copy.

    That must be called before the next is taken. The other files only lend their edges.
    """
    total = sum(footprint.points for footprint in footprints.values())
    fits, settings = total <= layout.BLOCK_POINTS, pipeline.empty.settings
    first, tiles, intensities = next(iter(footprints)), [], Intensities()
    name = f"the map of {first}" if len(footprints) > 1 else str(first)
    if len(footprints) > 1:
        log.info(f"{first} and {len(footprints) - 1:,} more are labelled as tiles of one map.")
    with progress.bar(None, "Reading", "points", total=total, unit_scale=True) as bar:
        for path, footprint in footprints.items():
            with reported(path, on_error if path in wanted else lambda _: None):
                tile = Tile(path, footprint, settings, as_ply=as_ply, hold=fits)
                intensities.include(tile.survey(bar.update))
                tiles.append(tile)
    if pending := {tile.path: tile for tile in tiles if tile.path in wanted}:
        scorer = BlockScorer(pipeline, footprints[first].frame, name)
        is_ranked = features.INTENSITY_RANK in (settings.features or ()) and intensities.vary
        file = io.BytesIO() if fits else storage.nameless_file()
        try:
            sweep = _Sweep(scorer, Shelf(file), intensities if is_ranked else None, on_error)
            yield from sweep.run(tiles, pending)
        finally:
            with contextlib.suppress(OSError):  # A full disk has been reported already.
                file.close()


@dataclasses.dataclass
class _Sweep:
    """One pass over a map's blocks."""

    scorer: BlockScorer
    shelf: Shelf
    intensities: Intensities | None
    on_error: OnError

    _header: Any = None  # Of any tile, since all have the same coordinate system.
    _no_label: int = -1
    _ids: Any = None

    def run(self, tiles: list[Tile], pending: dict[Path, Tile]) -> Iterator[tuple[Path, int, Fill]]:
        tallies = [(tile.cells, tile.counts) for tile in tiles]
        cells, counts = layout.tally(*map(np.concatenate, zip(*tallies, strict=True)))
        blocks = np.array(list(layout.blocks(cells, counts)))
        owners, last, first_needed = defaultdict(list), {}, defaultdict(list)
        for tile in pending.values():
            for block in _reached(tile.cells, blocks[:, 0]):
                owners[block].append(tile.path)
                last[tile.path] = block
        for tile in tiles:
            if reached := [each for each in _reached(tile.cells, blocks[:, 1]) if each in owners]:
                first_needed[reached[0]].append((tile, {each: blocks[each] for each in reached}))

        total = sum(int(tile.counts.sum()) for tile in pending.values())
        with progress.bar(None, "Labelling", "points", total=total, unit_scale=True) as bar:
            for block in sorted(owners):
                try:
                    for tile, boxes in first_needed.pop(block, ()):
                        self._deal_or_drop(tile, boxes, pending)
                    bar.update(self._label(block, pending))
                except (UsageError, MemoryError) as error:
                    self._drop(owners[block], pending, error)
                except OSError as error:  # The shelf's, so that no later block would be whole.
                    folder = storage.cache_dir("scratch")
                    problem = f"cannot use {folder} ({error.strerror}); set PCNETS_CACHE elsewhere"
                    self._drop(list(pending), pending, UsageError(problem))
                    return
                for path in owners[block]:
                    if last[path] == block and path in pending:
                        yield from self._finish(pending.pop(path))

    def _deal_or_drop(
        self, tile: Tile, boxes: dict[int, np.ndarray], pending: dict[Path, Tile]
    ) -> None:
        try:
            for number, part in enumerate(_blamed_on(tile)):
                self._deal(tile, number, part, boxes)
        except FileError as error:
            self._drop([tile.path], pending, error)

    def _deal(self, tile: Tile, number: int, part: Cloud, boxes: dict[int, np.ndarray]) -> None:
        """Shelves a part's points for each block that holds them, with or without its margin."""
        self._header = part.header
        if self.intensities and features.INTENSITY_RANK not in part.fields:
            part = part.with_fields({features.INTENSITY_RANK: self.intensities.ranks(part)})
        rows, cells = tile.located(part)
        order = np.argsort(cells[:, 0], kind="stable")
        rows, cells, eastings = rows[order].astype(np.int32), cells[order], cells[order, 0]
        for block, (own, reach) in boxes.items():
            start, end = eastings.searchsorted([reach[0, 0], reach[1, 0] + 1])
            if len(chosen := start + np.flatnonzero(layout.within(cells[start:end], reach))):
                origin = _Origin(tile.path, number, rows[chosen], layout.within(cells[chosen], own))
                self.shelf.add(block, (origin, selected(part, origin.rows)))

    def _label(self, block: int, pending: dict[Path, Tile]) -> int:
        """Shelves a block's labels for their files, and returns how many there are."""
        shelved = self.shelf.take(block)
        origins: list[_Origin] = [origin for origin, _ in shelved]
        if not any(origin.path in pending and origin.is_own.any() for origin in origins):
            return 0
        cloud = joined([cloud for _, cloud in shelved], self._header)
        shelved.clear()
        result = self.scorer.label(cloud, np.concatenate([each.is_own for each in origins]))
        self._no_label, self._ids, start, count = result.no_label, result.ids, 0, 0
        for path, part, rows, is_own in origins:
            own, start = start + np.flatnonzero(is_own), start + len(rows)
            if path in pending and len(own):
                found = rows[is_own], result.labels[own], result.confidence[own]
                self.shelf.add((path, part), found)
                count += len(own)
        return count

    def _finish(self, tile: Tile) -> Iterator[tuple[Path, int, Fill]]:
        numbers, total = itertools.count(), tile.footprint.points

        def predicted(part: Cloud) -> Labelled:
            labels = np.full(len(part.points), self._no_label, np.int64)
            confidence = np.zeros(len(part.points), np.float32)
            for rows, *found in self.shelf.take((tile.path, next(numbers))):
                labels[rows], confidence[rows] = found
            bar.update(len(labels))
            return labels, confidence

        with progress.bar(None, "Writing", "points", total=total, unit_scale=True) as bar:
            yield tile.path, total, functools.partial(tile.write, predicted, self._ids)

    def _drop(self, paths: list[Path], pending: dict[Path, Tile], error: Exception) -> None:
        """Gives up the files that an error leaves without some of their labels."""
        for path in paths:
            if pending.pop(path, None):
                with reported(path, self.on_error):
                    raise error


def _blamed_on(tile: Tile) -> Iterator[Cloud]:
    """Yields a tile's parts. Only the errors of reading them get the file's name."""
    with in_file(tile.path):
        yield from tile.parts()


def _reached(cells: layout.Cells, boxes: Int[np.ndarray, "blocks 2 2"]) -> list[int]:
    """Returns the numbers of the boxes that hold any of some cells."""
    low, high = layout.bounds(cells)
    near = np.flatnonzero(((boxes[:, 0] <= high) & (boxes[:, 1] >= low)).all(axis=1))
    return [number for number in near.tolist() if layout.within(cells, boxes[number]).any()]
