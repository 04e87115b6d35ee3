"""The training step, as pure functions of the state."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray

from pcnets import ops
from pcnets._base.fingerprint import ComparedByContent
from pcnets.data import Augmentation, Batch
from pcnets.data.settings import Normalization
from pcnets.models.network import Network
from pcnets.tasks import Loss, Task
from pcnets.tasks.base import Metrics
from pcnets.training import distillation
from pcnets.training.freezing import Frozen, merged
from pcnets.training.optimizers import Optimizer

_POINTS_AT_ONCE = 1 << 19  # On each device. Their searches take up to a few gigabytes.


class State(NamedTuple):
    """What a step changes."""

    variables: dict[str, Any]
    optimizer: Any


class StepInputs(NamedTuple):
    """What a step reads: an augmented batch, its geometry if the model takes one, and keys."""

    batch: Batch
    geometry: dict[str, Any]  # As keywords for the model.
    rngs: dict[str, PRNGKeyArray]


@dataclasses.dataclass(frozen=True, eq=False)
class Initializer(ComparedByContent):
    """Draws a model's first variables."""

    model: nn.Module

    @functools.partial(jax.jit, static_argnums=0)
    def variables(self, batch: Batch, seed: Int[Array, ""]) -> dict[str, Any]:
        key = jax.random.key(seed)
        return dict(self.model.init(key, batch.points, **batch.inputs(), train=False))


@dataclasses.dataclass(frozen=True, eq=False)
class Preparer(ComparedByContent):
    """Augments batches and computes their geometry. Every draw follows from the seed and step."""

    model: nn.Module
    augmentation: Augmentation
    normalization: Normalization
    feature_groups: tuple[int, ...] = ()
    drop_strays: bool = False

    @functools.partial(jax.jit, static_argnums=0)
    def inputs(
        self, batches: Sequence[Batch], seed: Int[Array, ""], first_step: Int[Array, ""]
    ) -> list[StepInputs]:
        """Returns the inputs of a step for each batch.

        On an accelerator, sampling is hundreds of tiny kernels whose time hardly depends on the
        batch, so it pays to compute the geometry of many steps at once.
        """
        stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *batches)
        steps = first_step + jnp.arange(len(batches))
        inputs = jax.vmap(self._of_step, (0, None, 0))(stacked, seed, steps)
        return [jax.tree.map(operator.itemgetter(place), inputs) for place in range(len(batches))]

    def _of_step(self, batch: Batch, seed: Int[Array, ""], step: Int[Array, ""]) -> StepInputs:
        key = jax.random.fold_in(jax.random.key(seed), step)
        augmenting, dropout, sampling = jax.random.split(key, 3)
        batch = self.augmentation(
            batch, augmenting, self.normalization, self.feature_groups, self.drop_strays
        )
        geometry = {}
        if isinstance(self.model, Network):
            cloud = batch.points, batch.inputs().get("features"), batch.mask
            geometry["geometry"] = self.model.geometry(*cloud, key=sampling, train=True)
        return StepInputs(batch, geometry, {"dropout": dropout, "sampling": sampling})


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer(ComparedByContent):
    """Takes gradient steps.

    Attributes:
        loss: A user's function in place of the task's loss.
        teacher_weight: The weight of `distillation.misalignment`, for batches that are `taught`.
    """

    model: nn.Module
    task: Task
    optimizer: Optimizer
    loss: Loss | None = None
    frozen: Frozen = dataclasses.field(default_factory=Frozen)
    bfloat16: bool = False
    teacher_weight: float = 0.0

    @functools.partial(jax.jit, static_argnums=0)
    def initial_state(self, variables: dict[str, Any]) -> State:
        self.frozen.check(variables["params"])
        trainable: Any = self.frozen.trainable(variables["params"])
        return State(variables, self.optimizer.build().init(trainable))

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
    def step(self, state: State, inputs: StepInputs) -> tuple[State, Metrics]:
        """Returns the next state, and the task's metrics. `loss` is NaN if that is not finite."""
        batch, geometry, rngs = inputs
        is_taught = batch.taught is not None

        def objective(params: Any) -> tuple[Array, Any]:
            with self.frozen.running_statistics():
                outputs, statistics = self.model.apply(
                    merged(state.variables, {"params": params}),
                    batch.points,
                    **batch.inputs(),
                    **geometry,
                    train=True,
                    method=self.task.method,
                    mutable=["batch_stats"],
                    rngs=rngs,
                    capture_intermediates=is_taught and distillation.is_head,
                )
            if self.loss is None:
                metrics = self.task.objective(outputs, batch)
            else:
                metrics = self.task.objective_with(self.loss, outputs, batch)
            if is_taught:
                gap = distillation.misalignment(statistics.pop("intermediates"), batch)
                metrics |= {"loss": metrics["loss"] + self.teacher_weight * gap, "teacher": gap}
            return metrics["loss"], (metrics, statistics)

        params: Any = self.frozen.trainable(state.variables["params"])
        with ops.bfloat16(self.bfloat16):
            gradients, (metrics, statistics) = jax.grad(objective, has_aux=True)(params)
        updates, optimizer = self.optimizer.build().update(gradients, state.optimizer, params)
        changes = {name: self.frozen.trainable(values) for name, values in statistics.items()}
        changes["params"] = optax.apply_updates(params, updates)  # pyright: ignore[reportArgumentType]
        variables = merged(state.variables, changes)
        is_finite = jnp.isfinite(optax.tree.sum(variables))
        metrics["loss"] = jnp.where(is_finite, metrics["loss"], jnp.nan)
        return State(variables, optimizer), metrics


def steps_at_once(batch_size: int, num_points: int) -> int:
    """Returns how many steps' inputs to prepare in one call."""
    points = -(-batch_size // jax.device_count()) * num_points
    return 1 if jax.default_backend() == "cpu" else min(max(_POINTS_AT_ONCE // points, 1), 16)
