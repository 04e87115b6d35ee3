"""The one forward path of a trained model, which validation and evaluation share."""

import dataclasses
import functools
import os
from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from pcnets import data, progress
from pcnets.config import Experiment, load_experiment
from pcnets.data import Batch, Shapes
from pcnets.errors import UsageError
from pcnets.inference import devices
from pcnets.tasks import Classification


@dataclasses.dataclass(frozen=True)
class Predictor:
    """A network with its weights, its classes and the experiment that says how to feed it."""

    experiment: Experiment
    classes: tuple[str, ...]
    variables: dict[str, Any] = dataclasses.field(repr=False)

    @property
    def model(self) -> nn.Module:
        """The Linen module to apply `variables` with."""
        return self.experiment.model.build(len(self.classes))

    def evaluate(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        votes: int | None = None,
        num_points: int | None = None,
    ) -> dict[str, float]:
        """Scores the test split of a data set. What is not given is as in the experiment."""
        changes = {"data.dir": data_dir, "evaluate.votes": votes, "data.num_points": num_points}
        given = {path: value for path, value in changes.items() if value is not None}
        changed = dataclasses.replace(self, experiment=load_experiment(self.experiment, given))
        return changed.score(data.load_test(changed.experiment.data).labelled_by(self.classes))

    def score(self, shapes: Shapes) -> dict[str, float]:
        """The task's metrics on shapes that are labelled by this model's classes."""
        with devices.all_devices():
            return self.experiment.task.metrics(self._scored(shapes))

    def _scored(self, shapes: Shapes) -> Iterator[tuple[Any, Batch]]:
        experiment, votes = self.experiment, self.experiment.evaluate.votes
        size = devices.padded_size(experiment.train.batch_size)
        keys = [jax.random.key(vote) for vote in range(votes)] if votes > 1 else [None]
        vote = functools.partial(
            _vote, self.model, experiment.task, devices.replicate(self.variables)
        )
        with progress.bar(None, "Evaluating", "clouds", total=len(shapes)) as bar:
            for batches in data.evaluation_batches(shapes, size, experiment.data.num_points, votes):
                cast = [vote(devices.shard(b), key) for b, key in zip(batches, keys, strict=True)]
                scores = jax.tree.map(lambda *each: np.mean(each, axis=0), *jax.device_get(cast))
                if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(scores)):
                    raise UsageError(
                        "the model's scores are not finite, so its weights have diverged"
                    )
                yield scores, batches[0]
                bar.update(int(batches[0].real.sum()))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _vote(
    model: nn.Module, task: Classification, variables: Any, batch: Batch, key: PRNGKeyArray | None
) -> Array:
    rngs = {} if key is None else {"sampling": key}
    return task.scores(model.apply(variables, **batch.inputs(), rngs=rngs))  # pyright: ignore[reportArgumentType]
