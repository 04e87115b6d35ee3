"""The user's own code in a run: what it is, whether it fits, and whether it has been edited."""

import dataclasses
import sys
from typing import Any, Self

import flax.linen as nn
import jax
import optax

from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets._base.fingerprint import fingerprint
from pcnets._base.settings import OWN, is_reference
from pcnets.config import Experiment, code
from pcnets.config.experiment import CODE_SETTINGS
from pcnets.config.own_model import ModuleSettings
from pcnets.data import Batch
from pcnets.tasks import Loss, Task
from pcnets.training.optimizers import OwnOptimizer

_KEYWORDS = {"task.loss": "loss", "train.optimizer": "optimizer"}


@dataclasses.dataclass(frozen=True)
class OwnCode:
    """A user's objects. Each that is None is left to the experiment."""

    model: nn.Module | None = None
    loss: Loss | None = None
    optimizer: OwnOptimizer | None = None

    def settings(self) -> dict[str, str]:
        """Returns the settings that record which objects a run was given."""
        given = {path: OWN for path, name in _KEYWORDS.items() if getattr(self, name) is not None}
        if self.model is None:
            return given
        return given | {"model.name": OWN, "model.module": ModuleSettings.of(self.model).module}

    def resolved(self, experiment: Experiment) -> Self:
        """Returns these objects with the loss and the optimiser that the settings name."""
        settings, named = experiment.settings(), {}
        for path, name in _KEYWORDS.items():
            if is_reference(value := settings.get(path)):
                named[name] = code.resolve(value)
            elif value == OWN and getattr(self, name) is None:
                raise UsageError(
                    f"{path} is your own object, whose code no file holds. In Python, pass it as "
                    f"{name}= to pcnets.train."
                )
        own = dataclasses.replace(self, **named)
        if own.loss is not None:
            code.check_arguments(own.loss, "the loss", "outputs", "targets")
        if not isinstance(own.optimizer, optax.GradientTransformation | None):
            code.check_arguments(own.optimizer, "your own optimizer", "schedule")
        return own

    def hashes(self, experiment: Experiment) -> dict[str, str]:
        """Returns a hash of the user's code for each setting, as `method:hash`."""
        settings, hashes = experiment.settings(), {}
        objects = {
            "model.name": self.model,
            "task.loss": self.loss,
            "train.optimizer": self.optimizer,
        }
        objects |= experiment.subclassed()
        for path in CODE_SETTINGS:
            if file := code.file_of(value := settings.get(path)):
                hashes[path] = f"text:{storage.digest(code.sources(file))}"
            elif is_reference(value):
                objects[path] = code.resolve(value)
        python = "python{}.{}".format(*sys.version_info)  # Bytecode changes with the version.
        given = {path: value for path, value in objects.items() if value is not None}
        return {path: f"{python}:{fingerprint(value)}" for path, value in given.items()} | hashes


def check_outputs(module: nn.Module, task: Task, batch: Batch, classes: int) -> None:
    """Refuses a module whose outputs have the wrong shape, which could train and mean nothing."""
    name = type(module).__name__
    if not hasattr(module, task.method):
        raise UsageError(f"{name} needs a method {task.method} for {task.name}")

    def outputs(batch: Batch) -> Any:
        return module.init_with_output(
            jax.random.key(0), batch.points, **batch.inputs(), train=False, method=task.method
        )[0]

    found = jax.eval_shape(outputs, batch)
    wanted = (*batch.mask.shape[: 1 + task.kind.per_point], classes)
    if getattr(getattr(found, "logits", found), "shape", None) != wanted:
        raise UsageError(
            f"{name} must give logits of shape {wanted} for {classes} outputs, got {found}"
        )
