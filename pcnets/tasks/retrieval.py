"""Descriptors under which shapes of one class lie close together."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import jax
import numpy as np
from jaxtyping import Array

from pcnets._base.errors import UsageError
from pcnets._base.settings import AtLeastTwo, Positive, section
from pcnets.data import Batch, Shapes, orders
from pcnets.models import Embedding
from pcnets.tasks import assessment, pair_losses, shrec_metrics
from pcnets.tasks.assessment import Assessment
from pcnets.tasks.classification import Classification, Figures


@section
class Retrieval:
    """The `[task]` section for retrieval.

    The classifier's last layer goes on learning beside the descriptors, without a gradient to them,
    because the length of a query's list is the number of shapes predicted to share its class.
    """

    name: str = "retrieval"
    loss: Literal["histogram", "contrastive", "triplet"] = "histogram"
    bins: AtLeastTwo = 64
    contrastive_margin: Positive = 1.0
    triplet_margin: Positive = 0.2
    per_class: AtLeastTwo = 8

    method: ClassVar[str] = "embed"
    headline: ClassVar[str] = "map"
    labels: ClassVar[str] = "shapes"

    def order(self, shapes: Shapes, batch_size: int, seed: Sequence[int]) -> orders.Order:
        """The batches of an epoch."""
        if batch_size < 4:
            raise UsageError(
                "retrieval needs a batch_size of 4 or more: two classes, two shapes each"
            )
        return orders.class_balanced(shapes.labels, batch_size, self.per_class, seed)

    def objective(self, outputs: Embedding, batch: Batch) -> Figures:
        """`loss` is the descriptors' loss plus the last layer's, whose gradient stops there."""
        pairs = pair_losses.Pairs.of(outputs.descriptors, batch.labels, batch.real)
        match self.loss:
            case "histogram":
                loss = pair_losses.histogram(pairs, self.bins)
            case "contrastive":
                loss = pair_losses.contrastive(pairs, self.contrastive_margin)
            case "triplet":
                loss = pair_losses.triplet(pairs, self.triplet_margin)
        probe = Classification().objective(outputs.logits, batch)
        return {"loss": loss + probe["loss"], "pair_loss": loss, "accuracy": probe["accuracy"]}

    def scores(self, outputs: Embedding, batch: Batch) -> tuple[Array, Array]:
        """What votes are averaged over: descriptors, and the chance of each class."""
        return outputs.descriptors, jax.nn.softmax(outputs.logits)

    def assess(self, scores: tuple[np.ndarray, np.ndarray], shapes: Shapes) -> Assessment:
        """SHREC's metrics, averaged over queries and, as `macro_`, over classes."""
        descriptors, predicted = scores[0], scores[1].argmax(axis=-1)
        by_query = shrec_metrics.by_query(descriptors, predicted, shapes.labels, shapes.sublabels)
        by_class = {
            name: assessment.by_class(values, shapes.labels, len(shapes.classes))
            for name, values in by_query.items()
        }
        classified = Classification().assess(scores[1], shapes)
        metrics = {
            "count": len(shapes),
            **{name: float(values.mean()) for name, values in by_query.items()},
            **{f"macro_{name}": float(np.nanmean(values)) for name, values in by_class.items()},
            "accuracy": classified.metrics["accuracy"],
        }
        table = {"shapes": classified.table["shapes"], **by_class}
        return classified._replace(metrics=metrics, table=table)
