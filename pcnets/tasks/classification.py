"""One label for each cloud."""

from collections.abc import Iterable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from pcnets.data import Batch
from pcnets.settings import Fraction, section


@section
class Classification:
    """The `[task]` section for classifiers."""

    label_smoothing: Fraction = 0.0

    headline: ClassVar[str] = "accuracy"  # The metric by which validation chooses an epoch.

    def loss(self, logits: Float[Array, "b classes"], batch: Batch) -> dict[str, Float[Array, ""]]:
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

    def metrics(self, scored: Iterable[tuple[np.ndarray, Batch]]) -> dict[str, float]:
        """Overall accuracy, and the mean over the classes that occur, both from totals."""
        pairs = [
            (scores.argmax(-1)[batch.real], batch.labels[batch.real]) for scores, batch in scored
        ]
        predicted, labels = np.concatenate(pairs, axis=1)
        counts, hits = np.bincount(labels), np.bincount(labels, predicted == labels)
        return {
            "count": len(labels),
            "accuracy": float(hits.sum() / len(labels)),
            "class_accuracy": float(np.mean(hits[counts > 0] / counts[counts > 0])),
        }
