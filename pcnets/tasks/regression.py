"""One or more numbers for each cloud."""

import copy
from collections.abc import Iterable
from typing import Any, Self, override

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pcnets._base.errors import UsageError
from pcnets._base.settings import Positive, section
from pcnets.data import Batch, Input, TargetShapes
from pcnets.tasks.assessment import MISTAKES_KEPT, Assessment, Mistake, named_metrics
from pcnets.tasks.base import Metrics, Task
from pcnets.tasks.results import Estimate

type Outputs = Float[Array, "b targets"]

_HUBER_THRESHOLD = 1.0  # In standard deviations. A larger error may be a mistyped target.
_LARGEST_LOGARITHM = 80.0  # Its exponential fits in float32.


@section
class Regression(Task[TargetShapes]):
    """Predicts numbers, such as a mass. The network's outputs are standardised targets.

    Attributes:
        logarithmic: For each target, whether the network predicts its logarithm.
        means: The mean of each target, or of its logarithm, over the training split.
        scales: The standard deviations likewise.
    """

    name: str = "regression"
    logarithmic: tuple[bool, ...] | None = None
    means: tuple[float, ...] | None = None
    scales: tuple[Positive, ...] | None = None

    kind = TargetShapes
    headline = "r2"
    score_names = ("estimates",)

    @override
    def fitted_to(self, train: TargetShapes) -> Self:
        targets = train.labels
        for name in ("logarithmic", "means", "scales"):
            if len(getattr(self, name) or train.classes) != len(train.classes):
                raise UsageError(f"task.{name} needs a value for each of {train.classes}")
        logarithmic = self.logarithmic or tuple(map(_suits_logarithm, targets.T))
        if (targets[:, logarithmic] <= 0).any():
            raise UsageError("task.logarithmic is true for a target that is not always positive")
        values = np.log(targets, where=logarithmic, out=targets.copy())
        if constant := np.array(train.classes)[np.ptp(values, axis=0) == 0].tolist():
            raise UsageError(f"{constant[0]} is the same for every training shape")
        return copy.replace(
            self,
            logarithmic=logarithmic,
            means=self.means or tuple(float(f"{mean:.9g}") for mean in values.mean(axis=0)),
            scales=self.scales or tuple(float(f"{scale:.4g}") for scale in values.std(axis=0)),
        )

    @override
    def objective(self, outputs: Outputs, batch: Batch) -> Metrics:
        """Returns the Huber loss of the standardised targets."""
        targets = jnp.where(batch.real[:, None], batch.labels, 1)
        values = jnp.where(np.array(self.logarithmic), jnp.log(targets), targets)
        errors = jnp.abs(outputs - (values - np.array(self.means)) / np.array(self.scales))
        quadratic = jnp.minimum(errors, _HUBER_THRESHOLD)
        losses = quadratic * (errors - quadratic / 2)
        return {"loss": jnp.mean(losses.mean(axis=-1), where=batch.real)}

    @override
    def loss_arguments(self, outputs: Outputs, batch: Batch) -> tuple[Outputs, Any]:
        return self.scores(outputs, batch), batch.labels

    @override
    def scores(self, outputs: Outputs, batch: Batch) -> Outputs:
        """Returns the estimates in the targets' own units."""
        values = outputs * np.array(self.scales) + np.array(self.means)
        exponentials = jnp.exp(jnp.minimum(values, _LARGEST_LOGARITHM))
        return jnp.where(np.array(self.logarithmic), exponentials, values)

    @override
    def assess(self, scores: Iterable[Any], split: TargetShapes) -> Assessment:
        """Returns each target's R² and RMSE. With several, `r2` is the mean of theirs."""
        estimates, targets = np.array(list(scores), np.float64), split.labels
        errors, variances = estimates - targets, targets.var(axis=0)
        mse = np.mean(errors**2, axis=0)
        # Test targets that do not vary leave nothing to explain.
        r2 = 1 - np.divide(mse, variances, where=variances > 0, out=np.sign(mse))
        table = {"r2": r2, "rmse": np.sqrt(mse)}
        metrics = {"count": len(split), "r2": float(r2.mean()), "rmse": float(np.sqrt(mse.mean()))}
        for name, values in table.items() if len(split.classes) > 1 else ():
            metrics |= named_metrics(name, split.classes, values)

        relative = np.abs(errors) / np.sqrt(np.where(variances > 0, variances, 1))
        mistakes = []
        for item in np.argsort(-relative.max(axis=1), kind="stable")[:MISTAKES_KEPT]:
            target = relative[item].argmax()
            title = (
                f"{split.names[item]}\n{split.classes[target]} {targets[item, target]:.4g}, "
                f"taken for {estimates[item, target]:.4g}"
            )
            mistakes.append(Mistake(title, split.items[item].preview()))
        return Assessment(metrics, split.classes, table, mistakes, estimates=(targets, estimates))

    @override
    def result(self, scores: Any, given: Input, split: TargetShapes) -> Estimate:
        return Estimate(split.classes, scores, given.item.preview())


def _suits_logarithm(values: Float[np.ndarray, " n"]) -> bool:
    """Returns whether a target is positive with a long upper tail, as a volume is."""

    def skewness(values: np.ndarray) -> float:
        return np.mean((values - values.mean()) ** 3) / (values.std() or 1) ** 3

    # Over a narrow range the logarithm is nearly linear, and would only lose precision. Values
    # near zero can give it a far longer lower tail.
    is_wide = values.min() > 0 and values.max() > 2 * values.min()
    return bool(is_wide and 3 * skewness(values) > abs(skewness(np.log(values))))
