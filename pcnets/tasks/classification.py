"""One label for each cloud."""

from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pcnets._base.settings import Fraction, section
from pcnets.data import Batch, Shapes, orders
from pcnets.tasks import assessment
from pcnets.tasks.assessment import Assessment, Mistake

type Figures = dict[str, Float[Array, ""]]


@section
class Classification:
    """The `[task]` section for classifiers."""

    name: str = "classification"
    label_smoothing: Fraction = 0.0

    method: ClassVar[str] = "__call__"  # The model's method whose outputs the task reads.
    headline: ClassVar[str] = "accuracy"  # The metric by which validation chooses an epoch.
    labels: ClassVar[str] = "shapes"  # What must have them in its data.

    def order(self, shapes: Shapes, batch_size: int, seed: Sequence[int]) -> orders.Order:
        """The batches of an epoch."""
        return orders.shuffled(len(shapes), batch_size, seed)

    def objective(self, logits: Float[Array, "b classes"], batch: Batch) -> Figures:
        """Means over the real clouds: `loss`, which is minimised, and figures to log beside it."""
        # Written out, so that `predict` need not import optax.
        one_hot = jax.nn.one_hot(batch.labels, logits.shape[-1])
        targets = (1 - self.label_smoothing) * one_hot + self.label_smoothing / logits.shape[-1]
        losses = -jnp.sum(targets * jax.nn.log_softmax(logits), axis=-1)
        return {
            "loss": jnp.mean(losses, where=batch.real),
            "accuracy": jnp.mean(logits.argmax(axis=-1) == batch.labels, where=batch.real),
        }

    def scores(self, logits: Float[Array, "b classes"], batch: Batch) -> Float[Array, "b classes"]:
        """What votes are averaged over."""
        return jax.nn.softmax(logits)

    def assess(self, scores: Float[np.ndarray, "shapes classes"], shapes: Shapes) -> Assessment:
        """Overall accuracy, and the mean over the classes that occur."""
        predicted, classes = scores.argmax(axis=-1), shapes.classes
        confusion = assessment.confusion_of(shapes.labels, predicted, len(classes))
        recalls = assessment.ratio(confusion.diagonal(), confusion.sum(axis=1))
        metrics = {
            "count": len(shapes),
            "accuracy": float(np.mean(predicted == shapes.labels)),
            "class_accuracy": float(np.nanmean(recalls)),
        }
        table = {
            "shapes": confusion.sum(axis=1),
            "recall": recalls,
            "precision": assessment.ratio(confusion.diagonal(), confusion.sum(axis=0)),
        }
        mistakes = [
            Mistake(
                f"{shapes.names[item]}\n{classes[shapes.labels[item]]}, taken for "
                f"{classes[predicted[item]]} ({scores[item].max():.0%})",
                shapes.items[item].sketch(),
            )
            for item in assessment.worst(
                np.where(predicted == shapes.labels, 1, -scores.max(axis=1))
            )
        ]
        return Assessment(metrics, confusion, classes, table, mistakes)
