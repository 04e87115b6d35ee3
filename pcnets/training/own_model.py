"""What training asks of a module that is the user's own."""

import flax.linen as nn
import jax

from pcnets._base.errors import UsageError
from pcnets.config import Experiment
from pcnets.data import Batch


def check_outputs(module: nn.Module, experiment: Experiment, batch: Batch, classes: int) -> None:
    """Logits for another number of classes would train, and mean nothing."""
    name, method = type(module).__name__, experiment.task.method
    if not hasattr(module, method):
        raise UsageError(f"{name} needs a method {method} for {experiment.task.name}")

    def outputs(batch: Batch) -> object:
        return module.init_with_output(
            jax.random.key(0), batch.points, **batch.inputs(), train=False, method=method
        )[0]

    found, wanted = jax.eval_shape(outputs, batch), (*batch.labels.shape, classes)
    if getattr(getattr(found, "logits", found), "shape", None) != wanted:
        raise UsageError(
            f"{name} must give logits of shape {wanted} for {classes} classes, got {found}"
        )
