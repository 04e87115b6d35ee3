"""The one forward path of a trained model, which validation and evaluation share."""

import dataclasses
import functools
import os
from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from pcnets import data, progress
from pcnets.config import Experiment, load_experiment
from pcnets.data import Batch, Shapes, transforms
from pcnets.errors import UsageError
from pcnets.inference import devices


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
        rotated: bool | None = None,
        task: str | None = None,
    ) -> dict[str, float]:
        """Scores the test split of a data set. What is not given is as in the experiment.

        Args:
            data_dir: The data set's folder or zip file.
            votes: How many passes to average.
            num_points: Thins each cloud to this many points.
            rotated: Gives each shape its own fixed, uniformly random orientation.
            task: "classification" or "retrieval". Any classifier can be scored at both.
        """
        changes = {
            "data.dir": data_dir,
            "data.num_points": num_points,
            "evaluate.votes": votes,
            "evaluate.rotated": rotated,
            "task.name": task,
        }
        given = {path: value for path, value in changes.items() if value is not None}
        changed = dataclasses.replace(self, experiment=load_experiment(self.experiment, given))
        return changed.score(data.load_test(changed.experiment.data).labelled_by(self.classes))

    def score(self, shapes: Shapes) -> dict[str, float]:
        """The task's metrics on shapes that are labelled by this model's classes."""
        with devices.all_devices():
            scores = jax.tree.map(lambda *parts: np.concatenate(parts), *self._batch_scores(shapes))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(scores)):
            raise UsageError("the model's scores are not finite, so its weights have diverged")
        return self.experiment.task.metrics(scores, shapes)

    def _batch_scores(self, shapes: Shapes) -> Iterator[Any]:
        experiment, votes = self.experiment, self.experiment.evaluate.votes
        size = devices.padded_size(experiment.train.batch_size)
        keys = [jax.random.key(vote) for vote in range(votes)] if votes > 1 else [None]
        cast = functools.partial(_vote, self.model, experiment, devices.replicate(self.variables))
        rotations = _orientations(shapes, size) if experiment.evaluate.rotated else None

        with progress.bar(None, "Evaluating", "clouds", total=len(shapes)) as bar:
            for start in range(0, len(shapes), size):
                items, scores = np.arange(start, min(start + size, len(shapes))), []
                turns = None if rotations is None else rotations[start : start + size]
                for vote, key in enumerate(keys):
                    batch = data.evaluation_batch(shapes, items, size, experiment.data, vote)
                    scores.append(cast(*devices.shard((batch, turns)), key))
                yield _mean_of(jax.device_get(scores), len(items))
                bar.update(len(items))


def _orientations(shapes: Shapes, spare: int) -> Float[np.ndarray, "count d d"]:
    """A fixed rotation for each shape, and some more for filler."""
    count = len(shapes) + spare
    return np.asarray(transforms.random_rotations(jax.random.key(0), count, shapes.axes))


def _mean_of(votes: list[Any], count: int) -> Any:
    return jax.tree.map(lambda *each: np.mean(each, axis=0)[:count], *votes)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _vote(
    model: nn.Module,
    experiment: Experiment,
    variables: Any,
    batch: Batch,
    rotations: Float[Array, "b d d"] | None,
    key: PRNGKeyArray | None,
) -> Any:
    if rotations is not None:
        batch = transforms.rotate(batch, rotations)
    inputs = transforms.normalize(batch, experiment.data.normalization).inputs()
    rngs = {} if key is None else {"sampling": key}
    outputs: Any = model.apply(variables, **inputs, rngs=rngs, method=experiment.task.method)
    return experiment.task.scores(outputs)
