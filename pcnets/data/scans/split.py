"""One split of a folder of scans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from pcnets._base.errors import UsageError
from pcnets.data.batches import UNLABELLED, Batch, Seed
from pcnets.data.orders import Order
from pcnets.data.scans import cells
from pcnets.data.scans.scan import Scan
from pcnets.data.settings import ScanSettings

# A class gains by a power of how many times rarer it is than the commonest, up to a cap.
_DRAWING_POWER, _DRAWING_CAP = 0.5, 20.0
_LOSS_POWER, _LOSS_CAP = 0.25, 4.0


class Scans:
    """Labelled scans, whose arrays are mapped from the cache. The items to draw are their cells."""

    def __init__(
        self, items: Sequence[Scan], names: Sequence[str], settings: ScanSettings, fingerprint: str
    ) -> None:
        self.items, self.names, self.fingerprint = items, names, fingerprint
        self.classes = tuple(settings.classes)
        self._crop_size = settings.num_points or 0
        # The last entry of each serves the index `UNLABELLED`.
        self._outputs = [
            _outputs(scan, name, settings) for scan, name in zip(items, names, strict=True)
        ]
        by_cell = np.vstack([
            scan.counts @ (outputs[:-1, None] == np.arange(len(self.classes)))
            for scan, outputs in zip(items, self._outputs, strict=True)
        ])  # fmt: skip
        self.counts = by_cell.sum(axis=0)
        if not self.counts.any():
            raise UsageError(f"no point has a label that is not ignored, in {', '.join(names[:3])}")
        rarity = self.counts.max() / np.maximum(self.counts, 1)
        self._loss_weights = np.minimum(rarity**_LOSS_POWER, _LOSS_CAP).astype(np.float32)
        self._attraction = np.append(np.minimum(rarity**_DRAWING_POWER, _DRAWING_CAP), 0)
        self._cell_weights = by_cell @ self._attraction[:-1]
        self._first_cells = np.cumsum([0, *(len(scan.boxes) for scan in items)])

    def __len__(self) -> int:
        return len(self.items)

    def __str__(self) -> str:
        return f"{len(self):,} scans of {self.counts.sum():,} voxels in {len(self.classes)} classes"

    def crops(self, batch_size: int, seed: Seed) -> Order:
        """Cells to crop in, drawn toward rare classes, for about as many points as there are."""
        count = sum(max(len(scan.points) / self._crop_size, 1) for scan in self.items)
        chances = self._cell_weights / self._cell_weights.sum()
        shape = int(np.ceil(count / batch_size)), batch_size
        return list(np.random.default_rng(seed).choice(len(chances), shape, p=chances))

    def draw(self, item: int, settings: Any, seed: Seed) -> Batch:
        """One cloud for `Batch.of`: the voxels nearest to one that is drawn from a cell."""
        number = int(self._first_cells.searchsorted(item, "right")) - 1
        scan, outputs, cell = (
            self.items[number],
            self._outputs[number],
            item - self._first_cells[number],
        )
        start, end = cells.starts(len(scan.points), len(scan.boxes))[cell : cell + 2]
        weights = self._attraction[outputs[scan.labels[start:end]]]
        middle = start + np.random.default_rng(seed).choice(end - start, p=weights / weights.sum())
        box = scan.points[[middle, middle]]
        crop = scan.crop(
            cells.around(scan.points, scan.boxes, box, settings.num_points)[0], settings
        )
        return crop._replace(labels=outputs[crop.labels], class_weights=self._loss_weights)

    def truth(self, number: int) -> Int[np.ndarray, " n"]:
        """The right output for each point of a file, or `UNLABELLED`."""
        return self._outputs[number][self.items[number].truth]


def _outputs(scan: Scan, name: str, settings: ScanSettings) -> Int[np.ndarray, " ids+1"]:
    places = {each: place for place, ids in enumerate(settings.classes.values()) for each in ids}
    places |= dict.fromkeys(settings.ignore, UNLABELLED)
    if unknown := [each for each in scan.ids.tolist() if each not in places]:
        raise UsageError(f"{name} has label ids that the model was not trained on: {unknown[:20]}")
    return np.array([*(places[each] for each in scan.ids.tolist()), UNLABELLED], np.int32)
