"""Descriptors under which shapes of one class lie close together."""

from collections.abc import Iterable
from typing import Annotated, Any, override

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pcnets._base.errors import UsageError
from pcnets._base.settings import AtLeastTwo, Positive, one_of, section
from pcnets.data import Batch, Input, Shapes, orders
from pcnets.data.batches import Seed
from pcnets.models import Embedding
from pcnets.tasks import assessment, pair_losses, shrec_metrics
from pcnets.tasks.assessment import Assessment
from pcnets.tasks.base import Loss, Metrics, Task
from pcnets.tasks.classification import Classification
from pcnets.tasks.results import Prediction

_LOSSES = "histogram", "contrastive", "triplet"


@section
class Retrieval(Task[Shapes]):
    """Trains descriptors with a loss on the pairs of a batch.

    The classifier's last layer goes on learning beside the descriptors, without a gradient to them,
    because the length of a query's list is the number of shapes predicted to share its class.

    Attributes:
        loss: "histogram", "contrastive", "triplet", or a user's function of the descriptors.
        bins: The nodes of the histogram loss.
        contrastive_margin: The distance beyond which two classes no longer repel each other.
        triplet_margin: By how much a negative's squared distance should exceed a positive's.
        per_class: How many shapes a batch holds of each of its classes.
    """

    name: str = "retrieval"
    loss: Annotated[str, one_of(_LOSSES)] | None = "histogram"
    bins: AtLeastTwo = 64
    contrastive_margin: Positive = 1.0
    triplet_margin: Positive = 0.2
    per_class: AtLeastTwo = 8

    kind = Shapes
    method = "embed"
    headline = "map"
    score_names = "descriptors", "probabilities"

    @override
    def order(self, train: Shapes, batch_size: int, seed: Seed) -> orders.Order:
        if batch_size < 4:
            raise UsageError(
                "retrieval needs a batch_size of 4 or more: two classes, two shapes each"
            )
        return orders.class_balanced(train.labels, batch_size, self.per_class, seed)

    @override
    def objective(self, outputs: Embedding, batch: Batch) -> Metrics:
        """Returns the sum of the descriptors' loss and the last layer's."""
        pairs = pair_losses.Pairs.of(outputs.descriptors, batch.labels, batch.real)
        match self.loss:
            case "contrastive":
                loss = pair_losses.contrastive(pairs, self.contrastive_margin)
            case "triplet":
                loss = pair_losses.triplet(pairs, self.triplet_margin)
            case _:
                loss = pair_losses.histogram(pairs, self.bins)
        return _with_last_layer(loss, outputs, batch)

    @override
    def loss_arguments(self, outputs: Embedding, batch: Batch) -> tuple[Array, Any]:
        # A loss on pairs mixes the rows, so padding is replaced with copies of real shapes.
        rows = jnp.arange(len(batch.labels)) % batch.real.sum()
        return outputs.descriptors[rows], jnp.asarray(batch.labels)[rows]

    @override
    def objective_with(self, loss: Loss, outputs: Embedding, batch: Batch) -> Metrics:
        return _with_last_layer(
            super().objective_with(loss, outputs, batch)["loss"], outputs, batch
        )

    @override
    def scores(self, outputs: Embedding, batch: Batch) -> tuple[Array, Array]:
        """Returns the descriptors, and the probability of each class."""
        return outputs.descriptors, jax.nn.softmax(outputs.logits)

    @override
    def result(self, scores: Any, given: Input, split: Shapes) -> Prediction:
        return Classification().result(scores[1], given, split)

    @override
    def certainty(self, scores: Any) -> Any:
        return scores[1]

    @override
    def assess(self, scores: Iterable[Any], split: Shapes) -> Assessment:
        """Returns SHREC's metrics, averaged over queries and, as `macro_`, over classes."""
        descriptors, probabilities = map(np.array, zip(*scores, strict=True))
        predicted = probabilities.argmax(axis=-1)
        by_query = shrec_metrics.by_query(descriptors, predicted, split.labels, split.sublabels)
        by_class = {
            name: assessment.by_class(values, split.labels, len(split.classes))
            for name, values in by_query.items()
        }
        classified = Classification().assess(probabilities, split)
        metrics = {
            "count": len(split),
            **{name: float(values.mean()) for name, values in by_query.items()},
            **{f"macro_{name}": float(np.nanmean(values)) for name, values in by_class.items()},
            "accuracy": classified.metrics["accuracy"],
        }
        table = {"shapes": classified.table["shapes"], **by_class}
        return classified._replace(metrics=metrics, table=table)


def _with_last_layer(pair_loss: Array, outputs: Embedding, batch: Batch) -> Metrics:
    probe = Classification().objective(outputs.logits, batch)
    return {
        "loss": pair_loss + probe["loss"],
        "pair_loss": pair_loss,
        "accuracy": probe["accuracy"],
    }
