"""One label for each cloud."""

import copy
from collections.abc import Iterable
from typing import Any, Self, override

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pcnets._base.settings import Fraction, Positive, section
from pcnets.data import Batch, Input, Shapes
from pcnets.tasks import assessment
from pcnets.tasks.assessment import Assessment, Mistake
from pcnets.tasks.base import Metrics, Task
from pcnets.tasks.results import Prediction

type Logits = Float[Array, "b classes"]

_ENOUGH_TO_CALIBRATE = 100
_TEMPERATURES = np.geomspace(0.2, 5, 161).round(3).tolist()


@section
class Classification(Task[Shapes]):
    """Gives each shape a class.

    Attributes:
        label_smoothing: The share of the target that is spread over all classes.
        temperature: Divides the logarithms of the probabilities that users see.
    """

    name: str = "classification"
    label_smoothing: Fraction = 0.0
    temperature: Positive = 1.0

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
        return Prediction(split.classes, self.calibrated(scores), given.item.preview())

    @override
    def calibrated(self, scores: Any) -> Any:
        if self.temperature == 1:
            return scores
        powers = (scores / scores.max(axis=-1, keepdims=True)) ** (1 / self.temperature)
        return powers / powers.sum(axis=-1, keepdims=True)

    @override
    def certainty(self, scores: Any) -> Any:
        return scores / (1 - self.label_smoothing)

    @override
    def calibrated_on(self, scores: Iterable[Any], split: Shapes) -> Self:
        """Chooses the temperature at which the mean confidence is the accuracy."""
        if len(split) < _ENOUGH_TO_CALIBRATE:
            return self
        probabilities = np.array(list(scores))
        # Laplace's rule, since a split without an error does not prove that there will be none.
        accuracy = (np.sum(probabilities.argmax(axis=1) == split.labels) + 1) / (len(split) + 2)
        tasks = [copy.replace(self, temperature=each) for each in _TEMPERATURES]
        return min(
            tasks, key=lambda task: abs(task.calibrated(probabilities).max(1).mean() - accuracy)
        )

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
                f"{classes[predicted[item]]} ({self.calibrated(probabilities[item]).max():.0%})",
                split.items[item].preview(),
            )
            for item in assessment.worst(
                np.where(predicted == split.labels, 1, -probabilities.max(axis=1))
            )
        ]
        return Assessment(metrics, classes, table, mistakes, confusion)
