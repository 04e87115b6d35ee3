"""The interface that every task has."""

import abc
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pcnets._base.errors import UsageError
from pcnets._base.settings import one_of, section
from pcnets.data import Batch, Input, Split
from pcnets.data.batches import Seed
from pcnets.data.orders import Order
from pcnets.tasks.assessment import Assessment

type Metrics = dict[str, Float[Array, ""]]
type Loss = Callable[[Any, Any], Array]  # From outputs and targets to a loss for each.


@section
class Task[Kind: Split](abc.ABC):
    """The `[task]` section: what a network's outputs mean.

    Training, evaluation and prediction use a task through these methods alone.

    Attributes:
        name: The value of `task.name` that chooses it.
        loss: A user's loss function in place of the task's, as `FILE.py:NAME`.
    """

    name: str
    loss: Annotated[str, one_of(())] | None = None

    kind: ClassVar[type[Split]]  # The kind of data that it takes.
    method: ClassVar[str] = "__call__"  # The model's method whose outputs it reads.
    headline: ClassVar[str]  # The metric by which validation chooses an epoch. Higher is better.
    score_names: ClassVar[tuple[str, ...]] = ("probabilities",)  # Of the arrays of `scores`.

    @abc.abstractmethod
    def objective(self, outputs: Any, batch: Batch) -> Metrics:
        """Returns a batch's `loss`, which training minimises, and metrics to log beside it."""

    @abc.abstractmethod
    def scores(self, outputs: Any, batch: Batch) -> Any:
        """Converts a batch's outputs to values that can be averaged over votes and tiles."""

    @abc.abstractmethod
    def assess(self, scores: Iterable[Any], split: Kind) -> Assessment:
        """Returns the metrics of a labelled split, given the scores of each item in turn."""

    @abc.abstractmethod
    def result(self, scores: Any, given: Input, split: Kind) -> Any:
        """Returns what `predict` gives for one input."""

    def num_outputs(self, classes: int) -> int:
        """Returns how many values a network gives for each cloud or point."""
        return classes

    def fitted_to(self, train: Kind) -> Self:
        """Returns the task with the settings that it derives from the training split."""
        if len(train.classes) < 2:
            raise UsageError(f"training needs two classes, but the data has only {train.classes}")
        return self

    def calibrated_on(self, scores: Iterable[Any], split: Kind) -> Self:
        """Returns the task with its confidence fitted to a validation split."""
        return self

    def calibrated(self, scores: Any) -> Any:
        """Converts averaged scores to those that users see."""
        return scores

    def certainty(self, scores: Any) -> Any:
        """Returns how sure an item's scores are, from 0 to about 1, for each class or in all."""
        return 1.0

    def order(self, train: Kind, batch_size: int, seed: Seed) -> Order:
        """Returns the batches of one pass over the training split."""
        return train.order(batch_size, seed)

    def loss_weights(self, batch: Batch) -> Array:
        """Returns the weight of each cloud or point in the mean loss, which is 0 for padding."""
        return jnp.asarray(batch.real, jnp.float32)

    def loss_arguments(self, outputs: Any, batch: Batch) -> tuple[Array, Any]:
        """Returns the outputs and the targets that a user's loss function is called with."""
        return outputs, jnp.maximum(batch.labels, 0)

    def objective_with(self, loss: Loss, outputs: Any, batch: Batch) -> Metrics:
        """Returns `objective`, but with the weighted mean of a user's loss function as `loss`."""
        weights = self.loss_weights(batch)
        counted = weights > 0
        own, targets = self.loss_arguments(outputs, batch)
        # Whatever the function makes of padding, even NaN, reaches neither the mean nor a gradient.
        losses = loss(jnp.where(counted[..., None], own, jax.lax.stop_gradient(own)), targets)
        if jnp.shape(losses)[: weights.ndim] != weights.shape:
            raise UsageError(
                f"the loss must give a value for each {'point' if self.kind.per_point else 'cloud'}"
                f", of shape {weights.shape}, so that padding can be left out. It gave shape "
                f"{jnp.shape(losses)}."
            )
        losses = jnp.where(counted, losses.reshape(*weights.shape, -1).mean(axis=-1), 0)
        mean = jnp.sum(weights * losses) / jnp.maximum(weights.sum(), 1)
        return self.objective(outputs, batch) | {"loss": mean}
