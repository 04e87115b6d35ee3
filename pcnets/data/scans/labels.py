"""A scan's labels as people's tools leave them, and what LAS means by its classes."""

import copy
import itertools
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int64

from pcnets._base import limits
from pcnets._base.errors import UsageError, suggestion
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

_NO_LABEL = "", "nan", "na", "n/a", "null"
_REGIONS = 8  # Along a file's longer side, in the search for parts that nobody has labelled.


class Labels(NamedTuple):
    """The labels of a file's points.

    Attributes:
        ids: Each point's id. That of a word is its place in `data.words`.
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
        cells, places = np.unique(
            np.char.strip(cloud.fields[field].astype(str)), return_inverse=True
        )
        is_blank = np.isin(np.char.lower(cells), _NO_LABEL)
        try:
            numbers = np.where(is_blank, "nan", cells).astype(np.float64)
        except ValueError:
            return _of_words(cells.tolist(), places, is_blank, settings)
        cloud = copy.replace(cloud, fields={**cloud.fields, field: numbers[places]})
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
    noise = list(set(NOISE) - set(settings.learnt_ids))
    is_withheld = np.broadcast_to(cloud.fields.get("withheld", 0), len(cloud.points)) != 0
    return np.isin(cloud.fields.get("classification", 0), noise) | is_withheld


def existing(cloud: Cloud, settings: ScanSettings) -> Labels:
    """Returns the labels that a file to predict has already, which may be none."""
    if not any(map(settings.is_label_field, cloud.fields)):
        return Labels(np.zeros(len(cloud.points), np.int64), np.zeros(len(cloud.points), bool))
    labels = read(cloud, settings)
    check_words(labels, settings)
    blank = [each for each in settings.ignored_ids if each <= 0 and not labels.words]
    if labels.is_asprs:
        # As a ground filter leaves a file, 1 stands for every other class.
        is_rest = np.isin(labels.ids, [NEVER_CLASSIFIED, UNCLASSIFIED, GROUND, *NOISE]).all()
        is_apart = mostly_apart(*unclassified_apart(cloud.points, labels.ids))
        if is_rest or is_apart or UNCLASSIFIED not in settings.learnt_ids:
            blank.append(UNCLASSIFIED)
    return labels._replace(known=labels.known & ~np.isin(labels.ids, blank))


def kept(cloud: Cloud, settings: ScanSettings) -> np.ma.MaskedArray:
    """Returns the labels that prediction leaves as they are, masked for every other point."""
    is_kept = flagged_noise(cloud, settings)
    ids = cloud.fields["classification"] if is_kept.any() else np.zeros(len(is_kept), np.uint8)
    if settings.keep_labels:
        labels = existing(cloud, settings)
        ids, is_kept = np.where(labels.known, labels.ids, ids), is_kept | labels.known
    return np.ma.masked_array(ids, ~is_kept)


def mostly_apart(apart: int, total: int) -> bool:
    """Decides from the counts of `unclassified_apart` whether class 1 is what nobody labelled."""
    return bool(2 * apart > total)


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


def classes_for(ids: Collection[int], is_asprs: bool, settings: ScanSettings) -> dict[str, Any]:
    """Returns the classes that the settings name, and one for each other id or word."""
    classes, words = dict(settings.classes), dict(enumerate(settings.words or ()))
    given = [*settings.ignore, *(each for labels in classes.values() for each in labels)]
    for word in (each for each in given if isinstance(each, str) and each not in words.values()):
        hint = suggestion(word, words.values()) if words else "The labels are numbers."
        raise UsageError(f"data.ignore or data.classes has {word}, but no file has. {hint}")
    for each in sorted({*ids, *words} - set(settings.listed_ids)):
        name = (ASPRS_NAMES if is_asprs else words).get(each, str(each))
        classes[names.unused(name, classes)] = (each,)
    limits.POINT_CLASSES.check(len(classes), "the data")
    return classes


def check_words(labels: Labels, settings: ScanSettings) -> None:
    """Refuses words that a model was not trained on."""
    if unknown := [word for word in labels.words if word not in (settings.words or ())]:
        raise UsageError(f"has labels that the model was not trained on: {unknown[:20]}")


def _of_words(
    cells: list[str], places: np.ndarray, is_blank: np.ndarray, settings: ScanSettings
) -> Labels:
    """Returns the labels of points, given the distinct cells and each point's place among them."""
    is_word = ~is_blank & [not re.fullmatch(r"-\d+", cell) for cell in cells]
    by_word = {word: place for place, word in enumerate(settings.words or cells)}
    ids = np.array([by_word.get(cell, -1) for cell in cells], np.int64)
    return Labels(ids[places], is_word[places], tuple(itertools.compress(cells, is_word)))
