"""The one forward path of a trained model, which validation, evaluation and prediction share."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from pcnets import parallel
from pcnets._base import limits
from pcnets._base.errors import UsageError
from pcnets.config import Experiment
from pcnets.data import Batch, transforms
from pcnets.data.settings import Normalization
from pcnets.models import rotations
from pcnets.tasks import Task

type Turns = Float[np.ndarray, "b d d"]


@dataclasses.dataclass(frozen=True)
class Forward:
    """Takes batches to the task's scores."""

    model: nn.Module
    experiment: Experiment
    variables: Any

    @property
    def votes(self) -> range:
        return range(self.experiment.evaluate.votes)

    def batch_size(self, clouds: int) -> int:
        """One of a few sizes, since each is compiled."""
        largest = self.experiment.train.batch_size
        return parallel.padded_size(
            min(1 if clouds == 1 else 8 if clouds <= 64 else largest, largest)
        )

    def run[Tag](
        self, jobs: Iterable[tuple[Tag, Batch, int, Turns | None]]
    ) -> Iterator[tuple[Tag, Any]]:
        """The scores of each batch, as a vote and after any turns, while the next is prepared."""
        running = []
        with limits.within_memory("Lower data.num_points or train.batch_size."):
            for tag, batch, vote, turns in jobs:
                running.append((tag, self._start(batch, vote, turns)))
                if len(running) > 1:
                    yield _finished(*running.pop(0))
            yield from (_finished(*job) for job in running)

    @functools.cached_property
    def _on_devices(self) -> Any:
        parallel.make_room_for_programs()
        return parallel.replicate(self.variables)

    def _start(self, batch: Batch, vote: int, turns: Turns | None) -> Any:
        data, (size, _, axes) = self.experiment.data, batch.points.shape
        if len(self.votes) > 1 and data.orientation != "aligned":
            own = _turn_of_vote(vote, len(self.votes), axes, data.orientation == "any")
            turns = np.broadcast_to(own if turns is None else own @ turns, (size, axes, axes))
        seed = np.uint32(vote) if len(self.votes) > 1 else None
        rows = parallel.own_rows(size)
        share = jax.tree.map(lambda array: array[rows.start : rows.stop], (batch, turns))
        with parallel.all_devices():
            arguments = self._on_devices, *parallel.shard(share), seed
            return scores_of(self.model, self.experiment.task, data.normalization, *arguments)


def _finished[Tag](tag: Tag, scores: Any) -> tuple[Tag, Any]:
    scores = parallel.collect(scores)
    if not all(np.isfinite(leaf.sum()) for leaf in jax.tree.leaves(scores)):
        raise UsageError("the model's scores are not finite, so its weights have diverged")
    return tag, scores


def _turn_of_vote(vote: int, votes: int, axes: int, is_free: bool) -> Float[np.ndarray, "d d"]:
    if is_free and axes == 3:
        return rotations.spread_rotations()[vote * 7 % rotations.COUNT].astype(np.float32)
    turn, angle = np.eye(axes, dtype=np.float32), 2 * np.pi * vote / votes
    turn[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return turn


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def scores_of(
    model: nn.Module,
    task: Task,
    normalization: Normalization,
    variables: Any,
    batch: Batch,
    turns: Float[Array, "b d d"] | None,
    seed: Int[Array, ""] | None,
) -> Any:
    if turns is not None:
        batch = transforms.rotate(batch, turns)
    batch = transforms.normalize(batch, normalization)
    rngs = {} if seed is None else {"sampling": jax.random.key(seed)}
    outputs: Any = model.apply(
        variables, batch.points, **batch.inputs(), train=False, rngs=rngs, method=task.method
    )
    return task.scores(outputs, batch)
