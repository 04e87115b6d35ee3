"""Thins each file of a folder of scans once, into the cache."""

from pcnets._base import progress
from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data import cache
from pcnets.data.origin import Origin
from pcnets.data.scans import survey
from pcnets.data.scans.scan import Scan, prepared
from pcnets.data.scans.split import Scans
from pcnets.data.settings import ScanSettings
from pcnets.data.source import Example
from pcnets.data.splits import Splits


def load_training(origin: Origin, settings: ScanSettings) -> Splits:
    settings, known = survey.completed(origin, settings)
    found = {split: _cached(origin, settings, split) for split in ("train", "val", "test")}
    origin.settle(each for split in found.values() for each in split.problems if each not in known)
    train, test = (_scans(found[split], settings, split) for split in ("train", "test"))
    held = found["val"]
    if absent := [
        name for name, count in zip(train.classes, train.counts, strict=True) if not count
    ]:
        log.warning(f"No training file has a point of {', '.join(absent)}.")
    return Splits(train, _scans(held, settings, "val") if held.entries else None, test, settings)


def load_test(origin: Origin, settings: ScanSettings) -> Scans:
    found = _cached(origin, settings, "test")
    origin.settle(found.problems)
    return _scans(found, settings, "test")


def _cached(origin: Origin, settings: ScanSettings, split: str) -> cache.Cached:
    def prepare(example: Example) -> cache.Entry:
        scan = prepared(example.cloud, settings, labelled=True)
        return cache.Entry(scan, [], int((scan.owners < 0).sum()))

    read = "label_field", "features", "voxel_size", "radius", "num_points", "orientation"
    return origin.cached(split, prepare, [getattr(settings, name) for name in read])


def _scans(found: cache.Cached, settings: ScanSettings, split: str) -> Scans:
    if not found.entries:
        raise UsageError(f"{settings.dir} has no {split} scans")
    progress.warn_not_finite(sum(entry.not_finite for entry in found.entries))
    scans = [Scan(*entry.arrays) for entry in found.entries]
    return Scans(scans, found.names, settings, found.fingerprint)
