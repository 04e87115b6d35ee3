"""A first pass over a folder of scans, which checks every file and derives the settings."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pcnets._base import limits, storage
from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data import cache
from pcnets.data.scans import features, labels, scales
from pcnets.data.scans.measurements import usable_points
from pcnets.data.settings import ScanSettings
from pcnets.data.sources.reader import DatasetReader
from pcnets.data.sources.source import Example

_SPLITS = "train", "val", "test"
_SAMPLED_FILES = 8


class _Summary(NamedTuple):
    """What one file holds.

    Attributes:
        ids: The label ids that occur.
        words: The labels that are words.
        is_asprs: Whether the labels are a LAS classification.
        unclassified: How many points of class 1 lie apart from other labels, and their total.
        is_painted: Whether its colors give its labels away.
        moments: The count, mean and variance of each feature's columns.
        sample: Some of its points, to derive the scales from.
    """

    ids: list[int]
    words: Sequence[str]
    is_asprs: bool
    unclassified: tuple[int, int]
    is_painted: bool
    moments: dict[str, np.ndarray]
    sample: scales.Sample | None


def derive_settings(
    reader: DatasetReader, settings: ScanSettings
) -> tuple[ScanSettings, list[str]]:
    """Returns settings with nothing left to derive, and the bad files that it has reported.

    The test files give only which labels occur.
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

    remarks: list[str] = []
    chosen = _features(train, remarks) if settings.features is None else settings.features
    for name in chosen if settings.feature_means is None else ():
        if not any(name in each.moments for each in train):
            raise UsageError(f"data.features has {name}, but no training file has values for it")
    pooled = (
        _pooled([each.moments.get(name, np.zeros((3, features.width(name)))) for each in train])
        for name in features.scalars(chosen)
    )
    means, deviations = np.hstack([np.empty((2, 0)), *pooled])
    derived = {
        "features": chosen,
        "feature_means": [float(f"{mean:.9g}") for mean in means],
        "feature_scales": [float(f"{deviation or 1:.4g}") for deviation in deviations],
        "partly_labelled": _is_partly_labelled(train, settings, remarks) or None,
        **scales.derive([each.sample for each in train if each.sample], settings),
    }
    for name in ("feature_means", "feature_scales"):
        if len(getattr(settings, name) or means) != len(means):
            raise UsageError(f"data.{name} must have {len(means)} numbers for {', '.join(chosen)}")
    derived = {name: value for name, value in derived.items() if getattr(settings, name) is None}

    every = [each for split in summaries.values() for each in split]
    ids, words = ({x for each in every for x in getattr(each, name)} for name in ("ids", "words"))
    ids -= {labels.UNCLASSIFIED} if derived.get("partly_labelled") else set()
    is_asprs = all(each.is_asprs for each in every)
    if words and ids:
        raise UsageError("some files have words for labels, and others have numbers")
    if words and settings.words is None:
        derived["words"] = sorted(words)
        settings = dataclasses.replace(settings, words=derived["words"])
    derived["classes"] = labels.classes_for(ids, is_asprs, settings)
    return {"problems": problems, "remarks": remarks, "settings": derived}


def _features(train: Sequence[_Summary], remarks: list[str]) -> list[str]:
    """Returns the usual features that vary, and that at least half of the training files have."""
    chosen = []
    for name in features.USUAL:
        present = [each.moments[name] for each in train if name in each.moments]
        if not present or not _pooled(present)[1].any():
            continue
        if name == features.COLOR and any(each.is_painted for each in train):
            remarks.append("The colors are painted from the labels, so color is no feature.")
        elif 2 * len(present) < len(train):
            remarks.append(f"Most training files lack {name}, so it is no feature.")
        else:
            chosen.append(name)
    return chosen


def _is_partly_labelled(
    train: Sequence[_Summary], settings: ScanSettings, remarks: list[str]
) -> bool:
    """Decides whether class 1 of LAS is what nobody has labelled, unless the settings say."""
    apart, total = np.sum([each.unclassified for each in train], axis=0)
    if (
        not total
        or settings.partly_labelled is not None
        or labels.UNCLASSIFIED in settings.listed_ids
    ):
        return False
    decision = "unlabelled" if labels.mostly_apart(apart, total) else "a class"
    remarks.append(
        f"Class 1 is taken as {decision}, since {apart / total:.0%} of it lies where nothing else "
        f"is labelled. Set data.partly_labelled to decide otherwise."
    )
    return labels.mostly_apart(apart, total)


def _summary(example: Example, settings: ScanSettings, is_sampled: bool) -> _Summary:
    cloud = example.cloud
    ids, known, words, is_asprs = labels.read(cloud, settings)
    if leaks := list(filter(settings.is_label_field, settings.features or ())):
        raise UsageError(f"its {leaks[0]} cannot be both the label and a feature")
    distinct = np.unique(ids[known]).tolist()
    if len(distinct) > limits.POINT_CLASSES.most:
        raise UsageError(
            f"has {len(distinct):,} different labels; is data.label_field the right one?"
        )
    used, points = usable_points(cloud, settings)
    ids, known = ids[used], known[used]

    find = features.lookup if settings.features is None else features.required
    wanted = features.USUAL if settings.features is None else settings.features
    moments, is_painted = {}, False
    for name in wanted:
        if (values := find(cloud, name, used)) is not None:
            is_painted |= name == features.COLOR and features.is_painted(values[known], ids[known])
            masked = np.ma.masked_invalid(values, copy=False)
            spread = [masked.mean(0, np.float64), masked.var(0, np.float64)]
            moments[name] = np.array([masked.count(0), *(each.filled(0) for each in spread)])

    unclassified = labels.unclassified_apart(points, ids) if is_asprs else (0, 0)
    for members in filter(None, [] if words else settings.class_ids):
        ids[np.isin(ids, members)] = members[0]
    sample = (
        scales.sample(points, ids, known & ~np.isin(ids, [] if words else settings.ignored_ids))
        if is_sampled
        else None
    )
    return _Summary(
        [] if words else distinct, words, is_asprs, unclassified, is_painted, moments, sample
    )


def _pooled(moments: list[np.ndarray]) -> np.ndarray:
    """Returns each column's mean and deviation over all files."""
    counts, means, variances = np.stack(moments, axis=1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    mean = (shares * means).sum(axis=0)
    deviation = np.sqrt((shares * (variances + (means - mean) ** 2)).sum(axis=0))
    return np.array([mean, np.where(deviation > 1e-7 * np.abs(mean), deviation, 0)])
