"""A first pass over a folder of scans, which checks every file and derives the settings."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from pcnets._base import limits, storage
from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data import cache
from pcnets.data.scans import features, scales
from pcnets.data.scans.scan import upright
from pcnets.data.settings import ScanSettings
from pcnets.data.sources.reader import DatasetReader
from pcnets.data.sources.source import Example
from pcnets.io import names

_SPLITS = "train", "val", "test"
_SAMPLED_FILES = 8


class _Summary(NamedTuple):
    ids: list[int]
    moments: dict[str, np.ndarray]  # Of each feature's columns: the count, mean and variance.
    sample: scales.Sample | None


def derive_settings(
    reader: DatasetReader, settings: ScanSettings
) -> tuple[ScanSettings, list[str]]:
    """Returns settings with nothing left to derive, and the bad files that it has reported.

    The test files give only which ids and features occur.
    """
    given = dataclasses.replace(settings, dir=None, skip_bad_files=False)
    key = storage.digest(cache.FORMAT, given, *map(reader.cache_key, _SPLITS))
    found = storage.cached_json("surveys", key, lambda: _inspect(reader, settings))
    reader.report(found["problems"])
    if "settings" not in found:
        raise UsageError("no file is left to train on")
    for remark in found["remarks"]:
        log.warning(remark)
    return dataclasses.replace(settings, **found["settings"]), found["problems"]


def _inspect(reader: DatasetReader, settings: ScanSettings) -> dict[str, Any]:
    problems, summaries = [], {split: [] for split in _SPLITS}
    stride = -(-len(reader.source.files.get("train", [])) // _SAMPLED_FILES) or 1
    for split, done in summaries.items():

        def summary(example: Example) -> _Summary:
            return _summary(example, settings, split == "train" and len(done) % stride == 0)  # noqa: B023

        for _, found in reader.read(split, summary, problems):
            done.append(found)
    train = summaries["train"]
    if not train:
        return {"problems": problems}

    every = [each for split in summaries.values() for each in split]
    chosen, remarks = settings.features, []
    if chosen is None:
        offered = [
            name for name in features.USUAL if _varies([each.moments.get(name) for each in train])
        ]
        chosen = [name for name in offered if all(name in each.moments for each in every)]
        remarks = [
            f"Not all files have {name}, so it is no feature."
            for name in offered
            if name not in chosen
        ]
    means, deviations = np.hstack([
        np.empty((2, 0)),
        *(_pooled([each.moments[name] for each in train]) for name in features.scalars(chosen)),
    ])  # fmt: skip
    derived = {
        "features": chosen,
        "feature_means": [float(f"{mean:.9g}") for mean in means],
        "feature_scales": [float(f"{deviation or 1:.4g}") for deviation in deviations],
        **scales.derive([each.sample for each in train if each.sample], settings),
    }
    for name in ("feature_means", "feature_scales"):
        if len(getattr(settings, name) or means) != len(means):
            raise UsageError(f"data.{name} must have {len(means)} numbers for {', '.join(chosen)}")
    derived = {name: value for name, value in derived.items() if getattr(settings, name) is None}
    derived["classes"] = _classes({each for summary in every for each in summary.ids}, settings)
    return {"problems": problems, "remarks": remarks, "settings": derived}


def _summary(example: Example, settings: ScanSettings, is_sampled: bool) -> _Summary:
    cloud = example.cloud
    labels, known = cloud.label_ids(settings.label_field)
    label_names = {names.plain(settings.label_field)} if settings.label_field else names.LABELS
    if leaks := [name for name in settings.features or () if names.plain(name) in label_names]:
        raise UsageError(f"its {leaks[0]} cannot be both the label and a feature")
    ids = np.unique(labels[known]).tolist()
    if len(ids) > limits.POINT_CLASSES.most:
        raise UsageError(f"has {len(ids):,} different labels; is data.label_field the right one?")
    finite, points = upright(cloud, settings)

    wanted = settings.features
    if wanted is None:
        wanted = [name for name in features.USUAL if features.lookup(cloud, name) is not None]
    moments = {}
    for name in wanted:
        values = np.ma.masked_invalid(features.feature(cloud, name)[finite], copy=False)
        spread = [values.mean(0, np.float64), values.var(0, np.float64)]
        moments[name] = np.array([values.count(0), *(each.filled(0) for each in spread)])

    for members in settings.classes.values():
        labels[np.isin(labels, members)] = members[0]
    known &= ~np.isin(labels, settings.ignore)
    sample = scales.sample(points, labels[finite], known[finite]) if is_sampled else None
    return _Summary(ids, moments, sample)


def _pooled(moments: list[np.ndarray]) -> np.ndarray:
    """Returns each column's mean and deviation over all files."""
    counts, means, variances = np.stack(moments, axis=1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    mean = (shares * means).sum(axis=0)
    deviation = np.sqrt((shares * (variances + (means - mean) ** 2)).sum(axis=0))
    return np.array([mean, np.where(deviation > 1e-7 * np.abs(mean), deviation, 0)])


def _varies(moments: list[np.ndarray | None]) -> bool:
    present = [each for each in moments if each is not None]
    return bool(present) and bool(_pooled(present)[1].any())


def _classes(ids: set[int], settings: ScanSettings) -> dict[str, tuple[int, ...]]:
    """Returns the classes that the settings name, and one for each other id."""
    classes = dict(settings.classes)
    for each in ids.difference(settings.ignore, *classes.values()):
        classes[names.unused(str(each), classes)] = (each,)
    limits.POINT_CLASSES.check(len(classes), "the data")
    return classes
