"""What scoring a split finds out, beyond its figures."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

MISTAKES_KEPT = 8
MISTAKE_POINTS = 20_000


class Mistake(NamedTuple):
    """An item that went badly. For segmentation, each point has its right and its given output."""

    title: str
    points: Float[np.ndarray, "n d"]
    truth: Int[np.ndarray, " n"] | None = None
    predicted: Int[np.ndarray, " n"] | None = None


class Assessment(NamedTuple):
    """Figures by name, counts by true and predicted class, and the worst items, worst first.

    Attributes:
        rows: The classes, or the categories of parts.
        table: Columns of figures for those rows. One that has no meaning is NaN.
    """

    metrics: dict[str, float]
    confusion: Int[np.ndarray, "classes classes"]
    rows: Sequence[str]
    table: Mapping[str, np.ndarray]
    mistakes: Sequence[Mistake]


def confusion_of(
    truth: Int[np.ndarray, " n"], predicted: Int[np.ndarray, " n"], classes: int
) -> Int[np.ndarray, "classes classes"]:
    pairs = truth.astype(np.int64) * classes + predicted
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def overlaps(confusion: Int[np.ndarray, "classes classes"]) -> Float[np.ndarray, " classes"]:
    """Each class's intersection over union, or NaN if it is neither true nor predicted."""
    hits = confusion.diagonal()
    return ratio(hits, confusion.sum(axis=0) + confusion.sum(axis=1) - hits)


def by_class(values: np.ndarray, labels: np.ndarray, classes: int) -> Float[np.ndarray, " classes"]:
    """The mean within each class, or NaN for one that does not occur."""
    return ratio(np.bincount(labels, values, classes), np.bincount(labels, minlength=classes))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def worst(scores: Float[np.ndarray, " n"]) -> list[int]:
    """The items with the lowest scores, of those that are short of 1."""
    return [item for item in np.argsort(scores, kind="stable")[:MISTAKES_KEPT] if scores[item] < 1]
