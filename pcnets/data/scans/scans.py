"""A split of scans, which a network sees in crops and tiles."""

import collections
import copy
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, override

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from pcnets._base import progress, threads
from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data import cache
from pcnets.data.batches import UNLABELLED, Batch, Seed, ruled_out
from pcnets.data.coordinates import count_not_finite
from pcnets.data.orders import Order
from pcnets.data.scans import cells, context, features, inspection, labels
from pcnets.data.scans.scan import Scan, preprocess
from pcnets.data.scans.variants import Variant
from pcnets.data.settings import ScanSettings
from pcnets.data.sources.reader import DatasetReader
from pcnets.data.sources.source import Example
from pcnets.data.split import Input, Piece, Split, Splits
from pcnets.io import Cloud
from pcnets.io.cloud import NAME_THE_COLUMNS
from pcnets.ops.cpu.availability import has_kernels

# A class gains by a power of how many times rarer it is than the commonest, up to a cap.
_SAMPLING_POWER, _SAMPLING_CAP = 0.5, 20.0
_LOSS_CAP = 4.0
_LEAST_ROOFS = 0.01  # As a share of the open ground.
_FAR_SPACING = 2  # How many times closer or wider than in training a scan's points may lie.


class _Balance(NamedTuple):
    """The voxels of each class, and the weights that favour the rare classes."""

    counts: Int[np.ndarray, " classes"]
    loss_weights: Float[np.ndarray, " classes"]
    sampling_weights: Float[np.ndarray, " labels"]  # A negative label gives 0.
    cell_weights: Float[np.ndarray, " cells"]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scans(Split[Scan, ScanSettings]):
    """Scans with a label for each point. The numbers to `draw` are those of their cells.

    Attributes:
        variants: Randomly varied copies of the items, which training draws from too.
        is_wanted: If the only item is a block of a map, the voxels outside its margin.
    """

    variants: Sequence[Scan] = ()
    is_wanted: Bool[np.ndarray, " m"] | None = None

    labelled_with = "points"
    per_point = True
    settings_type = ScanSettings

    @override
    @classmethod
    def load(cls, reader: DatasetReader, settings: ScanSettings) -> Splits:
        settings, reported = inspection.derive_settings(reader, settings)
        if settings.never_ignored not in (None, *settings.classes):
            raise UsageError(f"data.never_ignored must be one of {', '.join(settings.classes)}")
        cached = {split: _cached(reader, settings, split) for split in ("train", "val", "test")}
        problems = (problem for each in cached.values() for problem in each.problems)
        reader.report(problem for problem in problems if problem not in reported)
        train, test = (cls._from_cache(cached[each], settings, each) for each in ("train", "test"))
        val = cls._from_cache(cached["val"], settings, "val") if cached["val"].entries else None
        surfaces = train._ground_and_roof() if settings.variants else ()
        varied = (Variant(1 + number, *surfaces) for number in range(settings.variants))
        entries = [x for each in varied for x in _cached(reader, settings, "train", each).entries]
        train = copy.replace(train, variants=[Scan(*entry.arrays) for entry in entries])
        if absent := np.array(train.classes)[train._balance.counts == 0].tolist():
            log.warning(f"No training file has a point of {', '.join(absent)}.")
        return Splits(train, val, test)

    @override
    @classmethod
    def load_test(
        cls, reader: DatasetReader, settings: ScanSettings, classes: Sequence[str]
    ) -> Self:
        cached = _cached(reader, settings, "test")
        reader.report(cached.problems)
        return cls._from_cache(cached, settings, "test")

    @override
    @classmethod
    def empty(
        cls, settings: ScanSettings, classes: Sequence[str], category: str | None = None
    ) -> Self:
        return cls(settings=settings, classes=tuple(classes), items=())

    @override
    def prepare(self, cloud: Cloud, name: str) -> Input[Scan]:
        scan, missing = preprocess(cloud, self.settings, labelled=False)
        if missing:
            hint = f" {NAME_THE_COLUMNS}" if cloud.has_unnamed_fields else ""
            log.warning(f"{name} has no {' or '.join(missing)}, and is labelled without.{hint}")
        spacing, trained = scan.spacing(), self.settings.spacing or 1
        if not spacing:
            log.warning(
                f"{name} fills only {len(scan.points)} voxels of {self.settings.voxel_size:g}. "
                "Is it in the model's units?"
            )
        elif not 1 / _FAR_SPACING <= spacing / trained <= _FAR_SPACING:
            log.warning(
                f"The spacing of {name} is about {spacing:.2g}, but the model was trained at "
                f"{trained:.2g}. Its labels may be poor; is it in the model's units?"
            )
        kept = labels.kept(cloud, self.settings)
        if self.settings.keep_labels and not kept.count():
            log.warning(f"{name} has no labels to keep.")
        return Input(cloud, scan, scan.owners, kept if kept.count() else None)

    @property
    @override
    def feature_groups(self) -> tuple[int, ...]:
        return tuple(map(features.width, features.scalars(self.settings.features or ())))

    @override
    def blank_batch(self, size: int) -> Batch:
        rows, settings = (size, self._crop_size), self.settings
        channels = len(settings.feature_means or ()) + sum(
            map(context.WIDTHS.__getitem__, settings.context)
        )
        points = np.zeros((*rows, 3), np.float32)
        return Batch(
            points,
            np.ones(rows, bool),
            np.zeros(rows, np.int32),
            points if features.has_normals(self.settings.features or ()) else None,
            np.zeros((*rows, channels), np.float32),
            class_weights=np.ones((size, len(self.classes)), np.float32),
        )

    @override
    def order(self, batch_size: int, seed: Seed) -> Order:
        """Returns cells to crop in, favouring rare classes, for about as many voxels as exist."""
        count = sum(max(len(scan.points) / self._crop_size, 1) for scan in self.items)
        chances = self._balance.cell_weights / self._balance.cell_weights.sum()
        shape = int(np.ceil(count / batch_size)), batch_size
        return list(np.random.default_rng(seed).choice(len(chances), shape, p=chances))

    @override
    def draw(self, number: int, seed: Seed) -> Batch:
        """Returns the voxels nearest to a random one of a cell."""
        scan, outputs, cell = self._cell(number)
        start, end = cells.starts(len(scan.points), len(scan.boxes))[cell : cell + 2]
        weights = self._balance.sampling_weights[outputs[scan.labels[start:end]]]
        middle = start + np.random.default_rng(seed).choice(end - start, p=weights / weights.sum())
        rows, _ = cells.around(scan.points, scan.boxes, scan.points[[middle] * 2], self._crop_size)
        crop = scan.crop(rows, self.settings)
        return crop._replace(labels=outputs[crop.labels], class_weights=self._balance.loss_weights)

    @override
    def training_batch(self, numbers: Int[np.ndarray, " b"], rows: range, seed: Seed) -> Batch:
        """Returns the batch that `draw` would give, from a kernel on each of the host's cores."""
        if type(self).draw is not Scans.draw or not has_kernels():
            return super().training_batch(numbers, rows, seed)
        from pcnets.data.scans import crop_kernel

        settings, size = self.settings, len(rows)
        batch = jax.tree.map(
            lambda blank: np.empty((size, *blank.shape[1:]), blank.dtype), self.blank_batch(0)
        )
        normals = np.empty((size, 0, 0), np.float32) if batch.normals is None else batch.normals
        arrays = batch.points, normals, batch.features, batch.labels
        standard = np.array([settings.feature_means or (), settings.feature_scales or ()], float)
        weights, counts = self._balance.sampling_weights, np.zeros(size, int)
        draws = [
            (*self._cell(int(numbers[row])), np.random.default_rng((*seed, row)).random())
            for row in rows
            if row < len(numbers)
        ]

        def draw(slot: int) -> None:
            scan, outputs, cell, chance = draws[slot]
            voxels = scan.points, scan.normals, scan.features, scan.labels
            crop: Any = tuple(array[slot] for array in arrays)
            counts[slot] = crop_kernel.draw(
                voxels,
                scan.boxes,
                outputs,
                weights,
                cell,
                chance,
                settings.radius or 1,
                standard,
                crop,
            )

        threads.share_out(draw, len(draws))
        np.less(np.arange(self._crop_size), counts[:, None], out=batch.mask)
        batch.class_weights[:] = self._balance.loss_weights * (counts[:, None] > 0)
        for slot in np.flatnonzero(counts < self._crop_size):
            for array in arrays:
                array[slot, counts[slot] :] = 0
        return batch

    @override
    def cut(self, item: int, votes: int) -> Iterator[Piece]:
        scan = self.items[item]
        for rows, weights, is_own in scan.tiles(self._crop_size, self.is_wanted):
            tile = scan.crop(rows, self.settings)
            truth = self._outputs[item][np.where(is_own, tile.labels, UNLABELLED)]
            yield Piece([tile._replace(labels=truth)] * votes, rows, weights.astype(np.float32))

    @override
    def join(self, item: int, outputs: Iterable[tuple[Piece, Any]]) -> Float[np.ndarray, "m c"]:
        """Returns a row for each voxel: the weighted mean over the tiles that hold it."""
        totals, total_weights = np.empty(0), np.zeros(len(self.items[item].points), np.float32)
        for (_, rows, weights), votes in outputs:
            assert rows is not None and weights is not None
            if not totals.size:
                totals = np.zeros((len(total_weights), votes.shape[-1]), np.float32)
            totals[rows] += weights[:, None] * votes[:, : len(rows)].mean(axis=0)
            total_weights[rows] += weights
        return np.divide(totals, total_weights[:, None], totals, where=total_weights[:, None] > 0)

    @override
    def default_steps(self, steps_in_a_pass: int) -> float:
        # A survey repeats itself, so one that is four times as large gets twice the steps.
        return min(max(500 * steps_in_a_pass**0.5, 1_500), 50_000)

    @override
    def num_pieces(self) -> int:
        return int(self._first_cells[len(self)])

    def truth(self, item: int) -> Int[np.ndarray, " n"]:
        """Returns the right output for each point of a file, or `UNLABELLED`."""
        return self._outputs[item][self.items[item].truth]

    def __repr__(self) -> str:
        voxels = sum(len(scan.points) for scan in self.items)
        return f"{len(self):,} scans of {voxels:,} voxels in {len(self.classes)} classes"

    @classmethod
    def _from_cache(cls, cached: cache.Cached, settings: ScanSettings, split: str) -> Self:
        if not cached.entries:
            raise UsageError(f"{settings.dir} has no {split} scans")
        progress.warn_not_finite(sum(entry.not_finite for entry in cached.entries))
        lacking = collections.Counter(name for entry in cached.entries for name in entry.labels)
        for name, count in lacking.items():
            log.warning(f"{count:,} of the {len(cached.entries):,} {split} files have no {name}.")
        scans = cls(
            settings=settings,
            classes=tuple(settings.classes),
            items=[Scan(*entry.arrays) for entry in cached.entries],
            names=cached.names,
            fingerprint=cached.fingerprint,
        )
        if not scans._balance.counts.any():
            files = ", ".join(cached.names[:3])
            raise UsageError(f"no point has a label that is not ignored, in {files}")
        return scans

    def _cell(self, number: int) -> tuple[Scan, Int[np.ndarray, " ids+1"], int]:
        """Returns the scan of a number from `order`, its `_targets`, and the cell within it."""
        item = int(self._first_cells.searchsorted(number, "right")) - 1
        return self._drawn[item], self._targets[item], int(number - self._first_cells[item])

    def _ground_and_roof(self) -> tuple[Any, ...]:
        """Returns the ids of the ground's class and an id of the roofs', if there are both."""
        low, raised = counts = np.zeros((2, len(self.classes)))
        for scan, outputs in zip(self.items, self._outputs, strict=True):
            surfaces = context.open_surfaces(scan.features, self.settings.context)
            for row, chosen in zip(counts, surfaces, strict=True):
                row += np.bincount(outputs[scan.labels[chosen]] + 1, minlength=len(row) + 1)[1:]
        ground, ids = low.argmax(), self.settings.class_ids
        raised[ground] = 0  # A hilltop.
        if raised.max() <= max(raised.sum() / 2, _LEAST_ROOFS * low.sum()):
            return ()
        return tuple(ids[ground]), ids[raised.argmax()][0]

    @property
    def _crop_size(self) -> int:
        return self.settings.num_points or 0

    @functools.cached_property
    def _drawn(self) -> list[Scan]:
        return [*self.items, *self.variants]

    @functools.cached_property
    def _first_cells(self) -> Int[np.ndarray, " scans+1"]:
        return np.cumsum([0, *(len(scan.boxes) for scan in self._drawn)])

    @functools.cached_property
    def _outputs(self) -> list[Int[np.ndarray, " ids+1"]]:
        """For each scan, the output of each of its ids, and last `UNLABELLED` for the index -1."""
        by_id = dict.fromkeys(self.settings.ignored_ids, UNLABELLED)
        for output, ids in enumerate(self.settings.class_ids):
            by_id |= dict.fromkeys(ids, output)
        for scan, name in zip(self.items, self.names, strict=False):
            if unknown := [each for each in scan.ids.tolist() if each not in by_id][:20]:
                raise UsageError(
                    f"{name} has label ids that the model was not trained on: {unknown}"
                )
        return [
            np.array([*(by_id[each] for each in scan.ids.tolist()), UNLABELLED], np.int32)
            for scan in self._drawn
        ]

    @functools.cached_property
    def _targets(self) -> list[Int[np.ndarray, " ids+1"]]:
        """The `_outputs` to train on, where `never_ignored` is ruled out for the ignored ids."""
        if self.settings.never_ignored is None:
            return self._outputs
        output, targets = self.classes.index(self.settings.never_ignored), []
        for number, outputs in enumerate(self._outputs):
            # A variant may have been given roofs that its file has no label for.
            is_labelled = output in self._outputs[number % len(self)]
            is_ignored = np.append(outputs[:-1] == UNLABELLED, False)
            targets.append(np.where(is_labelled & is_ignored, ruled_out(output), outputs))
        return targets

    @functools.cached_property
    def _balance(self) -> _Balance:
        by_cell = np.vstack([
            scan.counts @ (outputs[:-1, None] == np.arange(len(self.classes)))
            for scan, outputs in zip(self._drawn, self._outputs, strict=True)
        ])  # fmt: skip
        counts = by_cell.sum(axis=0)
        rarity = counts.max(initial=0) / np.maximum(counts, 1)
        loss_weights = np.minimum(rarity**self.settings.class_balance, _LOSS_CAP).astype(np.float32)
        sampling_weights = np.minimum(rarity**_SAMPLING_POWER, _SAMPLING_CAP)
        cell_weights = by_cell @ sampling_weights
        by_scan = np.add.reduceat(cell_weights, self._first_cells[:-1]).clip(1)
        cell_weights *= np.repeat(by_scan**-self.settings.file_balance, np.diff(self._first_cells))
        return _Balance(
            counts, loss_weights, np.pad(sampling_weights, (0, len(counts) + 1)), cell_weights
        )


def _cached(
    reader: DatasetReader, settings: ScanSettings, split: str, variant: Variant | None = None
) -> cache.Cached:
    def entry(example: Example) -> cache.Entry:
        scan, missing = preprocess(example.cloud, settings, labelled=True, variant=variant)
        return cache.Entry(scan, missing, count_not_finite(example.cloud))

    unread = dict.fromkeys(("dir", "feature_means", "feature_scales", "never_ignored"))
    key = copy.replace(settings, **unread, file_balance=0, class_balance=0, variants=0), variant
    return reader.cached(split, entry, key)
