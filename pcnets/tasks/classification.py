"""One label for each cloud."""

from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from pcnets.data import Batch, Shapes, orders
from pcnets.settings import Fraction, section

Figures = dict[str, Float[Array, ""]]


@section
class Classification:
    """The `[task]` section for classifiers."""

    name: str = "classification"
    label_smoothing: Fraction = 0.0

    method: ClassVar[str] = "__call__"  # The model's method whose outputs the task reads.
    headline: ClassVar[str] = "accuracy"  # The metric by which validation chooses an epoch.

    def order(self, shapes: Shapes, batch_size: int, seed: Sequence[int]) -> orders.Order:
        """The batches of an epoch."""
        return orders.shuffled(len(shapes), batch_size, seed)

    def objective(self, logits: Float[Array, "b classes"], batch: Batch) -> Figures:
        """Means over the real clouds: `loss`, which is minimised, and figures to log beside it."""
        one_hot = jax.nn.one_hot(batch.labels, logits.shape[-1])
        targets = optax.smooth_labels(one_hot, self.label_smoothing)
        return {
            "loss": jnp.mean(optax.softmax_cross_entropy(logits, targets), where=batch.real),
            "accuracy": jnp.mean(logits.argmax(axis=-1) == batch.labels, where=batch.real),
        }

    def scores(self, logits: Float[Array, "b classes"]) -> Float[Array, "b classes"]:
        """What votes are averaged over."""
        return jax.nn.softmax(logits)

    def metrics(
        self, scores: Float[np.ndarray, "shapes classes"], shapes: Shapes
    ) -> dict[str, float]:
        """Overall accuracy, and the mean over the classes that occur."""
        right = scores.argmax(axis=-1) == shapes.labels
        return {
            "count": len(right),
            "accuracy": float(right.mean()),
            "class_accuracy": mean_over_classes(right, shapes.labels),
        }


def mean_over_classes(values: np.ndarray, labels: np.ndarray) -> float:
    """Averages within each class that occurs, then over those classes."""
    counts = np.bincount(labels)
    return float(np.mean(np.bincount(labels, values)[counts > 0] / counts[counts > 0]))
