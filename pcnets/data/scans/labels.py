"""A scan's labels as people's tools leave them, and what LAS means by its classes."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int64

from pcnets._base import limits
from pcnets._base.errors import UsageError
from pcnets.data.scans import features
from pcnets.data.settings import ScanSettings
from pcnets.io import Cloud, names

NEVER_CLASSIFIED, UNCLASSIFIED, GROUND, NOISE = 0, 1, 2, (7, 18)
ASPRS_NAMES = {
    1: "unclassified", 2: "ground", 3: "low_vegetation", 4: "medium_vegetation",
    5: "high_vegetation", 6: "building", 7: "low_noise", 9: "water", 10: "rail", 11: "road_surface",
    13: "wire_guard", 14: "wire_conductor", 15: "transmission_tower", 16: "wire_connector",
    17: "bridge_deck", 18: "high_noise", 19: "overhead_structure", 20: "ignored_ground", 21: "snow",
    22: "temporal_exclusion",
}  # fmt: skip

_REGIONS = 8  # Along a file's longer side, in the search for parts that nobody has labelled.


class Labels(NamedTuple):
    """The labels of a file's points.

    Attributes:
        ids: Each point's id. Words get the id of their class, and else their place in `words`.
        known: Which points have a label.
        words: If the labels are words, those that occur.
        is_asprs: Whether they are the classification of a LAS file.
    """

    ids: Int64[np.ndarray, " n"]
    known: Bool[np.ndarray, " n"]
    words: tuple[str, ...] = ()
    is_asprs: bool = False


def read(cloud: Cloud, settings: ScanSettings) -> Labels:
    """Returns a file's labels. An id that the settings list means what they say."""
    field = cloud.label_field(settings.label_field)
    if cloud.fields[field].dtype.kind in "OSU":
        return _of_words(cloud.fields[field], settings)
    ids, known = cloud.label_ids(field)
    is_asprs = features.is_las(cloud) and field == "classification"
    is_blank = (ids < 0) | flagged_noise(cloud, settings)
    if is_asprs:
        is_blank |= ids <= (UNCLASSIFIED if settings.partly_labelled else NEVER_CLASSIFIED)
    known &= ~features.is_no_data(cloud, field)
    return Labels(ids, known & (~is_blank | np.isin(ids, settings.listed_ids)), (), is_asprs)


def flagged_noise(cloud: Cloud, settings: ScanSettings) -> Bool[np.ndarray, " n"]:
    """Marks the points that a LAS file withholds or calls noise, unless noise is to be learnt."""
    if not settings.drop_noise or not features.is_las(cloud):
        return np.zeros(len(cloud.points), bool)
    learnt = {each for ids in settings.classes.values() for each in ids}
    is_noise = np.isin(cloud.fields.get("classification", 0), list(set(NOISE) - learnt))
    return is_noise | (np.asarray(cloud.fields.get("withheld", 0)) != 0)


def existing(cloud: Cloud, settings: ScanSettings) -> Labels:
    """Returns the labels that a file to predict has already, which may be none."""
    if not any(map(settings.is_label_field, cloud.fields)):
        return Labels(np.zeros(len(cloud.points), np.int64), np.zeros(len(cloud.points), bool))
    labels = read(cloud, settings)
    ids, learnt = labels.ids, {each for ids in settings.classes.values() for each in ids}
    check_words(labels, settings)
    is_blank = ids < 0
    if NEVER_CLASSIFIED not in learnt and (labels.is_asprs or 0 in settings.ignore):
        is_blank |= ids == NEVER_CLASSIFIED
    if labels.is_asprs:
        # As a ground filter leaves a file, 1 stands for every other class.
        is_rest = np.isin(ids, [NEVER_CLASSIFIED, UNCLASSIFIED, GROUND, *NOISE]).all()
        apart, total = unclassified_apart(cloud.points, ids)
        if UNCLASSIFIED not in learnt or is_rest or 2 * apart > total:
            is_blank |= ids == UNCLASSIFIED
    return labels._replace(
        known=labels.known & (~is_blank | (ids < 0) & np.isin(ids, list(learnt)))
    )


def unclassified_apart(
    points: Float[np.ndarray, "n 3"], ids: Int64[np.ndarray, " n"]
) -> tuple[int, int]:
    """Counts the points of class 1 in regions where nothing else is labelled, and all of them."""
    low, high = np.quantile(points[:, :2], [0.01, 0.99], axis=0)
    size = (high - low).max() / _REGIONS or 1
    regions = ((points[:, :2] - low) // size).clip(0, _REGIONS).astype(int) @ [1, _REGIONS + 1]
    is_labelled = (ids > UNCLASSIFIED) & ~np.isin(ids, NOISE)
    has_labels = np.bincount(regions, is_labelled) > 0
    unclassified = regions[ids == UNCLASSIFIED]
    return int(np.count_nonzero(~has_labels[unclassified])), len(unclassified)


def classes_for(
    ids: Collection[int], words: Collection[str], is_asprs: bool, settings: ScanSettings
) -> dict[str, tuple[int, ...]]:
    """Returns the classes that the settings name, and one for each other id or word."""
    classes = dict(settings.classes)
    for each in sorted(set(ids) - set(settings.listed_ids)):
        name = ASPRS_NAMES.get(each, str(each)) if is_asprs else str(each)
        classes[names.unused(name, classes)] = (each,)
    first_free = max([-1, *ids, *settings.listed_ids]) + 1
    for number, word in enumerate(sorted(set(words) - classes.keys()), first_free):
        classes[word] = (number,)
    limits.POINT_CLASSES.check(len(classes), "the data")
    return classes


def check_words(labels: Labels, settings: ScanSettings) -> None:
    """Refuses words that are not among a model's classes."""
    if unknown := [word for word in labels.words if word not in settings.classes]:
        raise UsageError(f"has labels that the model was not trained on: {unknown[:20]}")


def _of_words(values: np.ndarray, settings: ScanSettings) -> Labels:
    cells, places = np.unique(np.char.strip(values.astype(str)), return_inverse=True)
    is_word = ~np.isin(np.char.lower(cells), ["", "nan", "none"])
    ids = [settings.classes.get(cell, (place,))[0] for place, cell in enumerate(cells.tolist())]
    return Labels(np.array(ids, np.int64)[places], is_word[places], tuple(cells[is_word].tolist()))
