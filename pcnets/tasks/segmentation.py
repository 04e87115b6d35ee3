"""One label for each point: of the parts of objects, or of scans."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pcnets._base.settings import Fraction, section
from pcnets.data import UNLABELLED, Batch, PartShapes, Scans, orders
from pcnets.tasks import assessment
from pcnets.tasks.assessment import Assessment, Mistake
from pcnets.tasks.classification import Figures

type Logits = Float[Array, "b n classes"]
type PointScores = Iterable[Float[np.ndarray, "points classes"]]  # For each item in turn.


@section
class _PerPoint:
    name: str
    label_smoothing: Fraction = 0.0

    method: ClassVar[str] = "__call__"

    def objective(self, logits: Logits, batch: Batch) -> Figures:
        """Means over the labelled points. A class that a cloud cannot have is left out of it."""
        assert batch.class_weights is not None
        allowed, labels = _allowed(batch), jnp.maximum(batch.labels, 0)
        counted = batch.mask & (batch.labels != UNLABELLED)
        weights = counted * jnp.take_along_axis(batch.class_weights, labels, axis=1)

        # The cross-entropy, arranged so that few passes are made over all the logits.
        spread = self.label_smoothing * allowed / allowed.sum(axis=-1, keepdims=True)
        targets = spread + (1 - self.label_smoothing) * jax.nn.one_hot(labels, logits.shape[-1])
        highest = jax.lax.stop_gradient(logits.max(axis=-1, where=allowed, initial=-jnp.inf))
        shifted = jnp.where(allowed, logits - highest[..., None], 0)
        losses = jnp.log(jnp.exp(shifted).sum(-1, where=allowed)) - (targets * shifted).sum(-1)
        right = jnp.take_along_axis(shifted, labels[..., None], axis=-1)[..., 0] == 0
        return {
            "loss": jnp.sum(weights * losses) / jnp.maximum(weights.sum(), 1),
            "accuracy": jnp.sum(counted & right) / jnp.maximum(counted.sum(), 1),
        }

    def scores(self, logits: Logits, batch: Batch) -> Logits:
        """What votes and tiles are averaged over."""
        return jax.nn.softmax(
            logits, where=None if batch.class_weights is None else _allowed(batch)
        )


@section
class PartSegmentation(_PerPoint):
    """The `[task]` section for the parts of objects whose category is known."""

    name: str = "parts"

    headline: ClassVar[str] = "instance_miou"
    labels: ClassVar[str] = "parts"

    def order(self, split: PartShapes, batch_size: int, seed: Sequence[int]) -> orders.Order:
        return orders.shuffled(len(split), batch_size, seed)

    def assess(self, scores: PointScores, split: PartShapes) -> Assessment:
        """A shape scores the mean IoU of its category's parts, and 1 for one rightly left out."""
        shapes, classes, categories = split.shapes, len(split.classes), split.parts.categories
        total, by_shape, predictions = np.zeros((classes, classes), np.int64), [], []
        for item, own in enumerate(scores):
            predictions.append(own.argmax(axis=-1).astype(np.int16))
            confusion = assessment.confusion_of(split.truth(item), predictions[-1], classes)
            overlaps = assessment.overlaps(confusion)[split.parts.allowed[shapes.labels[item]]]
            by_shape.append(np.nan_to_num(overlaps, nan=1).mean())
            total += confusion
        by_category = assessment.by_class(np.array(by_shape), shapes.labels, len(categories))
        metrics = {
            "count": len(shapes),
            "instance_miou": float(np.mean(by_shape)),
            "class_miou": float(np.nanmean(by_category)),
            **_named("miou", categories, by_category),
        }
        mistakes = [
            Mistake(
                f"{shapes.names[item]}: mIoU {by_shape[item]:.0%}",
                shapes.items[item].points,
                split.truth(item),
                predictions[item],
            )
            for item in assessment.worst(np.array(by_shape))
        ]
        table = {
            "shapes": np.bincount(shapes.labels, minlength=len(categories)),
            "mIoU": by_category,
        }
        return Assessment(metrics, total, categories, table, mistakes)


@section
class ScanSegmentation(_PerPoint):
    """The `[task]` section for scans."""

    name: str = "segmentation"

    headline: ClassVar[str] = "miou"
    labels: ClassVar[str] = "points"

    def order(self, scans: Scans, batch_size: int, seed: Sequence[int]) -> orders.Order:
        return scans.crops(batch_size, seed)

    def assess(self, scores: PointScores, scans: Scans) -> Assessment:
        """From one confusion matrix over every labelled point of the files."""
        classes = len(scans.classes)
        total, accuracies, mistakes = np.zeros((classes, classes), np.int64), [], []
        for number, (scan, by_voxel) in enumerate(zip(scans.items, scores, strict=True)):
            predicted, truth = by_voxel.argmax(axis=-1), scans.truth(number)
            counted = np.flatnonzero((truth != UNLABELLED) & (scan.owners >= 0))
            confusion = assessment.confusion_of(
                truth[counted], predicted[scan.owners[counted]], classes
            )
            total += confusion
            accuracies.append(confusion.trace() / len(counted) if len(counted) else 1)
            shown = counted[:: len(counted) // assessment.MISTAKE_POINTS + 1]
            voxels, title = scan.owners[shown], f"{scans.names[number]}: {accuracies[-1]:.0%} right"
            mistakes.append(Mistake(title, scan.points[voxels], truth[shown], predicted[voxels]))
            kept = assessment.worst(np.array(accuracies))
            accuracies, mistakes = [accuracies[i] for i in kept], [mistakes[i] for i in kept]

        overlaps, points = assessment.overlaps(total), total.sum(axis=1)
        metrics = {
            "count": len(scans),
            "points": int(points.sum()),
            "miou": float(overlaps[points > 0].mean()),
            "accuracy": float(total.trace() / points.sum()),
            **_named("iou", scans.classes, np.where(points > 0, overlaps, np.nan)),
        }
        table = {
            "points": points,
            "IoU": np.where(points > 0, overlaps, np.nan),
            "recall": assessment.ratio(total.diagonal(), points),
            "precision": assessment.ratio(total.diagonal(), total.sum(axis=0)),
        }
        return Assessment(metrics, total, scans.classes, table, mistakes)


def _allowed(batch: Batch) -> Array:
    """Filler has no weights, and may have any class."""
    allowed = jnp.asarray(batch.class_weights) > 0
    return (allowed | ~allowed.any(axis=-1, keepdims=True))[:, None]


def _named(metric: str, names: Sequence[str], values: np.ndarray) -> dict[str, float]:
    pairs = zip(names, values.tolist(), strict=True)
    return {f"{metric}/{name}": value for name, value in pairs if not np.isnan(value)}
