"""One label for each cloud."""

from collections.abc import Iterable
from typing import Any, override

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pcnets._base.settings import Fraction, section
from pcnets.data import Batch, Input, Shapes
from pcnets.tasks import assessment
from pcnets.tasks.assessment import Assessment, Mistake
from pcnets.tasks.base import Metrics, Task
from pcnets.tasks.results import Prediction

type Logits = Float[Array, "b classes"]


@section
class Classification(Task[Shapes]):
    """Gives each shape a class.

    Attributes:
        label_smoothing: The share of the target that is spread over all classes.
    """

    name: str = "classification"
    label_smoothing: Fraction = 0.0

    kind = Shapes
    headline = "accuracy"

    @override
    def objective(self, outputs: Logits, batch: Batch) -> Metrics:
        """Returns the mean cross-entropy and accuracy of the real clouds."""
        # Written out, so that `predict` need not import optax.
        one_hot = jax.nn.one_hot(batch.labels, outputs.shape[-1])
        targets = (1 - self.label_smoothing) * one_hot + self.label_smoothing / outputs.shape[-1]
        losses = -jnp.sum(targets * jax.nn.log_softmax(outputs), axis=-1)
        return {
            "loss": jnp.mean(losses, where=batch.real),
            "accuracy": jnp.mean(outputs.argmax(axis=-1) == batch.labels, where=batch.real),
        }

    @override
    def scores(self, outputs: Logits, batch: Batch) -> Logits:
        """Returns the probability of each class."""
        return jax.nn.softmax(outputs)

    @override
    def result(self, scores: Any, given: Input, split: Shapes) -> Prediction:
        return Prediction(split.classes, scores, given.item.preview())

    @override
    def assess(self, scores: Iterable[Any], split: Shapes) -> Assessment:
        """Returns the overall accuracy, and its mean over the classes that occur."""
        probabilities = np.array(list(scores))
        predicted, classes = probabilities.argmax(axis=-1), split.classes
        confusion = assessment.confusion_of(split.labels, predicted, len(classes))
        recalls = assessment.ratio(confusion.diagonal(), confusion.sum(axis=1))
        metrics = {
            "count": len(split),
            "accuracy": float(np.mean(predicted == split.labels)),
            "class_accuracy": float(np.nanmean(recalls)),
        }
        table = {
            "shapes": confusion.sum(axis=1),
            "recall": recalls,
            "precision": assessment.ratio(confusion.diagonal(), confusion.sum(axis=0)),
        }
        mistakes = [
            Mistake(
                f"{split.names[item]}\n{classes[split.labels[item]]}, taken for "
                f"{classes[predicted[item]]} ({probabilities[item].max():.0%})",
                split.items[item].preview(),
            )
            for item in assessment.worst(
                np.where(predicted == split.labels, 1, -probabilities.max(axis=1))
            )
        ]
        return Assessment(metrics, classes, table, mistakes, confusion)
