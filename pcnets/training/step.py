"""The optimiser and the training step, as pure functions of the state."""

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
from pcnets.config import Experiment
from pcnets.data import Batch
from pcnets.models.network import Network

_POINTS_AT_ONCE = 1 << 19  # On each device. Their searches take up to a few gigabytes.


class State(NamedTuple):
    """What a step changes."""

    variables: dict[str, Any]
    optimizer: Any


class Prepared(NamedTuple):
    """What a step reads: an augmented batch, its geometry if the model takes one, and keys."""

    batch: Batch
    geometry: dict[str, Any]  # As keywords for the model.
    rngs: dict[str, PRNGKeyArray]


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

    @functools.partial(jax.jit, static_argnums=0)
    def prepare(self, batches: Sequence[Batch], first: Int[Array, ""]) -> list[Prepared]:
        """The inputs of the steps from `first` on.

        On an accelerator, sampling is hundreds of tiny kernels whose time hardly depends on the
        batch, so it pays to make the geometry of many steps at once.
        """
        stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *batches)
        prepared = jax.vmap(self._prepared)(stacked, first + jnp.arange(len(batches)))
        return [jax.tree.map(operator.itemgetter(place), prepared) for place in range(len(batches))]

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
    def step(self, state: State, prepared: Prepared) -> tuple[State, dict[str, Array]]:
        """The next state, and the task's figures. `loss` is NaN if the new state is not finite."""
        batch, geometry, rngs = prepared

        def objective(params: Any) -> tuple[Array, Any]:
            outputs, statistics = self.model.apply(
                {**state.variables, "params": params},
                batch.points,
                **batch.inputs(),
                **geometry,
                train=True,
                method=self.experiment.task.method,
                mutable=["batch_stats"],
                rngs=rngs,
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

    def _prepared(self, batch: Batch, number: Int[Array, ""]) -> Prepared:
        key = jax.random.fold_in(jax.random.key(self.experiment.train.seed), number)
        augmenting, dropout, sampling = jax.random.split(key, 3)
        batch = self.experiment.augmentation(batch, augmenting, self.experiment.data.normalization)
        geometry = {}
        if isinstance(self.model, Network):
            cloud = batch.points, batch.inputs().get("features"), batch.mask
            geometry["geometry"] = self.model.geometry(*cloud, key=sampling, train=True)
        return Prepared(batch, geometry, {"dropout": dropout, "sampling": sampling})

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


def steps_at_once(experiment: Experiment) -> int:
    """How many to `prepare` in one call."""
    clouds = -(-experiment.train.batch_size // jax.device_count())
    points = clouds * (experiment.data_in_training.num_points or 1)
    return 1 if jax.default_backend() == "cpu" else min(max(_POINTS_AT_ONCE // points, 1), 16)


def _is_kernel(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)
