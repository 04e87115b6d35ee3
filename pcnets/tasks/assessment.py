"""The metrics, tables and worst items that scoring a split finds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

MISTAKES_KEPT = 8
MISTAKE_POINTS = 40_000

_NOT_SHARES = "r2", "rmse"


class Mistake(NamedTuple):
    """An item that scored badly. For segmentation it has each point's true and predicted class."""

    title: str
    points: Float[np.ndarray, "n d"]
    truth: Int[np.ndarray, " n"] | None = None
    predicted: Int[np.ndarray, " n"] | None = None


class Assessment(NamedTuple):
    """How well a model does on a split.

    Attributes:
        metrics: The results by name.
        rows: The names of the classes, the categories of parts, or the targets.
        table: Columns of metrics for those rows. One that has no meaning is NaN.
        mistakes: The worst items, worst first.
        confusion: Counts by true and predicted class, for a task that has classes.
        estimates: The true and the estimated targets, for regression.
        by_file: For scans, each file's metrics.
    """

    metrics: dict[str, float]
    rows: Sequence[str]
    table: Mapping[str, np.ndarray]
    mistakes: Sequence[Mistake]
    confusion: Int[np.ndarray, "classes classes"] | None = None
    estimates: tuple[np.ndarray, np.ndarray] | None = None
    by_file: Sequence[tuple[str, dict[str, float]]] = ()


def format_metric(name: str, value: float, decimals: int = 1) -> str:
    """Returns a metric as text: a count, a percentage, or a number in a target's units."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4g}" if name.partition("/")[0] in _NOT_SHARES else f"{value:.{decimals}%}"


def named_metrics(metric: str, names: Sequence[str], values: np.ndarray) -> dict[str, float]:
    """Returns a metric's value for each name, under `metric/name`, unless it is NaN."""
    pairs = zip(names, values.tolist(), strict=True)
    return {f"{metric}/{name}": value for name, value in pairs if not np.isnan(value)}


def confusion_of(
    truth: Int[np.ndarray, " n"], predicted: Int[np.ndarray, " n"], classes: int
) -> Int[np.ndarray, "classes classes"]:
    pairs = truth.astype(np.int64) * classes + predicted
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def class_ious(confusion: Int[np.ndarray, "classes classes"]) -> Float[np.ndarray, " classes"]:
    """Returns each class's intersection over union, or NaN if it is neither true nor predicted."""
    hits = confusion.diagonal()
    return ratio(hits, confusion.sum(axis=0) + confusion.sum(axis=1) - hits)


def by_class(values: np.ndarray, labels: np.ndarray, classes: int) -> Float[np.ndarray, " classes"]:
    """Returns the mean within each class, or NaN for one that does not occur."""
    return ratio(np.bincount(labels, values, classes), np.bincount(labels, minlength=classes))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def worst(scores: Float[np.ndarray, " n"]) -> list[int]:
    """Returns the items with the lowest scores, leaving out those that score 1."""
    return [item for item in np.argsort(scores, kind="stable")[:MISTAKES_KEPT] if scores[item] < 1]
