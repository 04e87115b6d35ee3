"""The optimiser and the training step, as pure functions of the state."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int

from pcnets import ops
from pcnets.config import Experiment
from pcnets.data import Batch


class State(NamedTuple):
    """What a step changes."""

    variables: dict[str, Any]
    optimizer: Any


@dataclasses.dataclass(frozen=True)
class Learner:
    """A network with its experiment's recipe. Every random draw follows from the seed and step."""

    experiment: Experiment
    model: nn.Module
    total_steps: int

    @functools.partial(jax.jit, static_argnums=0)
    def initial_state(self, batch: Batch) -> State:
        key = jax.random.key(self.experiment.train.seed)
        variables = dict(self.model.init(key, batch.points, **batch.inputs(), train=False))
        return State(variables, self._optimizer().init(variables["params"]))

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
    def step(
        self, state: State, batch: Batch, number: Int[Array, ""]
    ) -> tuple[State, dict[str, Array]]:
        """The next state, and the task's figures. `loss` is NaN if the new state is not finite."""
        key = jax.random.fold_in(jax.random.key(self.experiment.train.seed), number)
        augmenting, dropout, sampling = jax.random.split(key, 3)
        batch = self.experiment.augmentation(batch, augmenting, self.experiment.data.normalization)

        def objective(params: Any) -> tuple[Array, Any]:
            outputs, statistics = self.model.apply(
                {**state.variables, "params": params},
                batch.points,
                **batch.inputs(),
                train=True,
                method=self.experiment.task.method,
                mutable=["batch_stats"],
                rngs={"dropout": dropout, "sampling": sampling},
            )
            figures = self.experiment.task.objective(outputs, batch)
            return figures["loss"], (figures, statistics)

        params = state.variables["params"]
        with ops.bfloat16(self.experiment.train.precision == "bfloat16"):
            gradients, (figures, statistics) = jax.grad(objective, has_aux=True)(params)
        updates, optimizer = self._optimizer().update(gradients, state.optimizer, params)
        variables = {
            **state.variables,
            **statistics,
            "params": optax.apply_updates(params, updates),
        }
        figures["loss"] = jnp.where(
            jnp.isfinite(optax.tree.sum(variables)), figures["loss"], jnp.nan
        )
        return State(variables, optimizer), figures

    def _optimizer(self) -> optax.GradientTransformation:
        recipe = self.experiment.train
        schedule = optax.warmup_cosine_decay_schedule(
            init_value=0.0,
            peak_value=recipe.learning_rate,
            warmup_steps=int(recipe.warmup * self.total_steps),
            decay_steps=self.total_steps,
            end_value=recipe.final_learning_rate,
        )
        return optax.chain(
            optax.clip_by_global_norm(recipe.max_gradient_norm),
            optax.adamw(schedule, weight_decay=recipe.weight_decay, mask=_is_kernel),
        )


def _is_kernel(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)
