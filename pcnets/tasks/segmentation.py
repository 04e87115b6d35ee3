"""One label for each point: of the parts of objects, or of scans."""

import abc
from collections.abc import Iterable, Sequence
from typing import Any, override

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from pcnets._base.settings import Fraction, section
from pcnets.data import UNLABELLED, Batch, Input, PartShapes, Scans, Split
from pcnets.data.batches import ruled_out
from pcnets.tasks import assessment
from pcnets.tasks.assessment import Assessment, Mistake, named_metrics
from pcnets.tasks.base import Metrics, Task
from pcnets.tasks.results import Segmentation

type Logits = Float[Array, "b n classes"]
type PointScores = Iterable[Float[np.ndarray, "points classes"]]  # For each item in turn.

_PARTS_POWER = 8  # Even in a wrong pose most points are sure of a part, so small doubts must count.


@section
class _PointLabelling[Kind: Split](Task[Kind], abc.ABC):
    label_smoothing: Fraction = 0.0

    @override
    def loss_weights(self, batch: Batch) -> Array:
        assert batch.class_weights is not None
        weights = jnp.take_along_axis(batch.class_weights, jnp.maximum(batch.labels, 0), axis=1)
        return jnp.where(batch.mask & (batch.labels > UNLABELLED), weights, 0)

    @override
    def objective(self, outputs: Logits, batch: Batch) -> Metrics:
        """Returns the labelled points' cross-entropy and accuracy, within their allowed classes."""
        logits, weights = outputs, self.loss_weights(batch)
        allowed, labels, counted = _allowed(batch), jnp.maximum(batch.labels, 0), weights > 0

        # The cross-entropy, arranged so that few passes are made over all the logits.
        spread = self.label_smoothing * allowed / allowed.sum(axis=-1, keepdims=True)
        targets = spread + (1 - self.label_smoothing) * jax.nn.one_hot(labels, logits.shape[-1])
        highest = jax.lax.stop_gradient(logits.max(axis=-1, where=allowed, initial=-jnp.inf))
        shifted = jnp.where(allowed, logits - highest[..., None], 0)
        totals = jnp.exp(shifted).sum(-1, where=allowed)
        losses = weights * (jnp.log(totals) - (targets * shifted).sum(-1))
        losses += self._partial_losses(shifted, totals, batch)
        right = jnp.take_along_axis(shifted, labels[..., None], axis=-1)[..., 0] == 0
        return {
            "loss": losses.sum() / jnp.maximum(weights.sum(), 1),
            "accuracy": jnp.sum(counted & right) / jnp.maximum(counted.sum(), 1),
        }

    def _partial_losses(self, logits: Logits, totals: Array, batch: Batch) -> Array | float:
        """Returns the losses of points whose class is partly known. `totals` sum the odds."""
        return 0.0

    @override
    def scores(self, outputs: Logits, batch: Batch) -> Logits:
        """Returns each point's probability of each class that its cloud may have."""
        allowed = None if batch.class_weights is None else _allowed(batch)
        return jax.nn.softmax(outputs, where=allowed)


@section
class PartSegmentation(_PointLabelling[PartShapes]):
    """Labels the parts of objects whose category is known.

    Attributes:
        label_smoothing: The share of the target that is spread over the category's parts.
    """

    name: str = "parts"

    kind = PartShapes
    headline = "instance_miou"

    @override
    def result(self, scores: Any, given: Input, split: PartShapes) -> Segmentation:
        ids, up_axis = split.parts.ids, split.settings.up_axis
        no_label = _unused_id(ids)
        return Segmentation(given.cloud, split.classes, ids, no_label, up_axis, scores, given.rows)

    @override
    def certainty(self, scores: Any) -> float:
        # Smoothing is spread over a category's parts, which are those that have any probability.
        highest = 1 - self.label_smoothing * (1 - 1 / np.count_nonzero(scores.any(axis=0)))
        return float(scores.max(axis=1).mean() / highest) ** _PARTS_POWER

    @override
    def assess(self, scores: PointScores, split: PartShapes) -> Assessment:
        """Scores each shape by its category's parts' mean IoU, with 1 for one rightly left out."""
        classes, categories = len(split.classes), split.categories
        total, by_shape, predictions = np.zeros((classes, classes), np.int64), [], []
        for item, own in enumerate(scores):
            predictions.append(own.argmax(axis=-1).astype(np.int16))
            confusion = assessment.confusion_of(split.truth(item), predictions[-1], classes)
            ious = assessment.class_ious(confusion)[split.parts.allowed[split.labels[item]]]
            by_shape.append(np.nan_to_num(ious, nan=1).mean())
            total += confusion
        by_category = assessment.by_class(np.array(by_shape), split.labels, len(categories))
        metrics = {
            "count": len(split),
            "instance_miou": float(np.mean(by_shape)),
            "class_miou": float(np.nanmean(by_category)),
            **named_metrics("miou", categories, by_category),
        }
        mistakes = [
            Mistake(
                f"{split.names[item]}: mIoU {by_shape[item]:.0%}",
                split.items[item].points,
                split.truth(item),
                predictions[item],
            )
            for item in assessment.worst(np.array(by_shape))
        ]
        table = {
            "shapes": np.bincount(split.labels, minlength=len(categories)),
            "mIoU": by_category,
        }
        return Assessment(metrics, categories, table, mistakes, total)


@section
class ScanSegmentation(_PointLabelling[Scans]):
    """Labels each point of a scan.

    Attributes:
        label_smoothing: The share of the target that is spread over all classes.
    """

    name: str = "segmentation"

    kind = Scans
    headline = "miou"

    @override
    def _partial_losses(self, logits: Logits, totals: Array, batch: Batch) -> Array:
        """Returns minus the log of the probability of all classes but one that is ruled out."""
        wrong = jnp.where(batch.mask, ruled_out(jnp.asarray(batch.labels)), UNLABELLED)
        is_wrong = wrong[..., None] == jnp.arange(logits.shape[-1])
        others = 1 - jnp.exp(logits).sum(-1, where=is_wrong) / totals
        return -jnp.log(jnp.maximum(others, 1e-6))

    @override
    def result(self, scores: Any, given: Input, split: Scans) -> Segmentation:
        settings = split.settings
        ids = np.array([merged[0] for merged in settings.class_ids])
        no_label, up_axis = (*settings.ignored_ids, _unused_id(ids))[0], settings.up_axis
        return Segmentation(
            given.cloud, split.classes, ids, no_label, up_axis, scores, given.rows, given.kept
        )

    @override
    def assess(self, scores: PointScores, split: Scans) -> Assessment:
        """Returns the metrics of one confusion matrix over every labelled point of the files."""
        classes = len(split.classes)
        total, accuracies, mistakes, by_file = np.zeros((classes, classes), np.int64), [], [], []
        for number, (scan, by_voxel) in enumerate(zip(split.items, scores, strict=True)):
            predicted, truth = by_voxel.argmax(axis=-1), split.truth(number)
            counted = np.flatnonzero((truth != UNLABELLED) & (scan.owners >= 0))
            confusion = assessment.confusion_of(
                truth[counted], predicted[scan.owners[counted]], classes
            )
            total += confusion
            if len(counted):
                by_file.append((split.names[number], _scan_metrics(confusion, split.classes)))
            accuracies.append(confusion.trace() / len(counted) if len(counted) else 1)
            shown = counted[:: len(counted) // assessment.MISTAKE_POINTS + 1]
            voxels, title = scan.owners[shown], f"{split.names[number]}: {accuracies[-1]:.0%} right"
            mistakes.append(Mistake(title, scan.points[voxels], truth[shown], predicted[voxels]))
            kept = assessment.worst(np.array(accuracies))
            accuracies, mistakes = [accuracies[i] for i in kept], [mistakes[i] for i in kept]

        ious, points = assessment.class_ious(total), total.sum(axis=1)
        metrics = {"count": len(split), **_scan_metrics(total, split.classes)}
        table = {
            "points": points,
            "IoU": np.where(points > 0, ious, np.nan),
            "recall": assessment.ratio(total.diagonal(), points),
            "precision": assessment.ratio(total.diagonal(), total.sum(axis=0)),
        }
        return Assessment(metrics, split.classes, table, mistakes, total, by_file=by_file)


def _scan_metrics(confusion: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """Returns the metrics of a confusion matrix. A class that no point truly has is left out."""
    points = confusion.sum(axis=1)
    ious = np.where(points > 0, assessment.class_ious(confusion), np.nan)
    return {
        "points": int(points.sum()),
        "miou": float(np.nanmean(ious)),
        "accuracy": float(confusion.trace() / points.sum()),
        **named_metrics("iou", classes, ious),
    }


def _allowed(batch: Batch) -> Array:
    """Marks the classes that each cloud may have. Padding has no weights, and may have any."""
    allowed = jnp.asarray(batch.class_weights) > 0
    return (allowed | ~allowed.any(axis=-1, keepdims=True))[:, None]


def _unused_id(ids: Int[np.ndarray, " classes"]) -> int:
    return -1 if -1 not in ids else int(ids.min()) - 1
