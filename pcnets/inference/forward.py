"""The one forward path of a trained model, which validation, evaluation and prediction share."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Protocol

import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from pcnets import ops, parallel
from pcnets._base import limits, progress
from pcnets._base.errors import UsageError, first_line
from pcnets._base.fingerprint import ComparedByContent
from pcnets.config import EvaluateSettings
from pcnets.data import Batch, Piece, Split, transforms
from pcnets.data.settings import Normalization
from pcnets.data.strays import without_strays
from pcnets.inference import traces
from pcnets.models import rotations
from pcnets.ops.precision import is_bfloat16

type Rotations = Float[np.ndarray, "b d d"]
type Group = tuple[tuple[int, Piece], ...]  # The pieces of a batch, each with its item's number.


class Readout(Protocol):
    """Names the model's method to call, and converts its outputs. Every task is one."""

    method: ClassVar[str]

    def scores(self, outputs: Any, batch: Batch) -> Any: ...


class Scorer(Protocol):
    """Gives the scores of a batch, after any rotation, and with any seed for its geometry."""

    @property
    def scores(self) -> Callable[..., Any]: ...


@dataclasses.dataclass(frozen=True, eq=False)
class Program(ComparedByContent):
    """What is compiled: normalisation, the network, and the conversion of its outputs."""

    model: nn.Module
    readout: Readout
    normalization: Normalization
    drop_strays: bool = False
    bfloat16: bool = False

    @functools.partial(jax.jit, static_argnums=0)
    def scores(
        self,
        variables: Any,
        batch: Batch,
        matrices: Float[Array, "b d d"] | None = None,
        seed: Int[Array, ""] | None = None,
    ) -> Any:
        """Returns a batch's scores, after any rotation. A seed randomises the geometry."""
        if matrices is not None:
            batch = transforms.rotate(batch, matrices)
        given = batch
        if self.drop_strays:
            batch = without_strays(batch)
        batch = transforms.normalize(batch, self.normalization)
        with ops.bfloat16(self.bfloat16 or is_bfloat16()):
            outputs = self.model.apply(
                variables,
                batch.points,
                **batch.inputs(),
                train=False,
                rngs={} if seed is None else {"sampling": jax.random.key(seed)},
                method=self.readout.method,
            )
        scores = self.readout.scores(outputs, batch)
        if self.drop_strays and batch.category is not None:
            # A stray gets the scores of the nearest point of the object.
            points = transforms.normalize(given, "cube").points
            nearest = ops.nearest_neighbors(points, points, k=1, mask=batch.mask)[0][..., 0]
            return jnp.where(batch.mask[..., None], scores, ops.gather(scores, nearest))
        return scores


@dataclasses.dataclass(frozen=True)
class Forward:
    """Cuts items into network inputs, scores those in batches, and joins the scores again.

    Attributes:
        is_built_in: Whether the program is all pcnets' own code, so that its trace can be kept.
    """

    program: Scorer
    variables: Any
    settings: EvaluateSettings
    largest_batch: int
    is_built_in: bool = False

    def item_scores(self, split: Split, like: int | None = None) -> Iterator[Any]:
        """Yields each item's scores, averaged over the votes.

        The batches may be sized `like` those for another number of pieces, which are compiled.
        """
        total = split.num_pieces()
        pieces = (
            (item, piece)
            for item in range(len(split))
            for piece in split.cut(item, self.settings.votes)
        )
        with (
            limits.within_memory("Lower data.num_points or train.batch_size."),
            progress.bar(None, "Scoring", "clouds", total=total) as bar,
        ):
            size = self._batch_size(like or total)
            running = self._started(itertools.batched(pieces, size, strict=False), split, size)
            scored = (each for job in _one_ahead(running) for each in _finished(*job, bar))
            for item, outputs in itertools.groupby(scored, operator.itemgetter(0)):
                yield split.join(item, (output[1:] for output in outputs))

    def _batch_size(self, pieces: int) -> int:
        """Returns one of a few sizes, since each is compiled."""
        size = 1 if pieces == 1 else 8 if pieces <= 64 else self.largest_batch
        return parallel.padded_size(min(size, self.largest_batch))

    def _started(
        self, groups: Iterable[Group], split: Split, size: int
    ) -> Iterator[tuple[Group, list[Any]]]:
        """Starts every vote of each batch on the devices, and yields the pending scores."""
        votes, data = range(self.settings.votes), split.settings
        fixed = None
        if self.settings.rotated:
            fixed = np.asarray(
                transforms.random_rotations(jax.random.key(0), len(split), data.axes)
            )
        for group in groups:
            pending = []
            for vote in votes:
                batch = split.stack([piece.clouds[vote] for _, piece in group], size)
                items = np.resize([item for item, _ in group], size)
                matrices = None if fixed is None else fixed[items]
                if len(votes) > 1 and data.orientation != "aligned":
                    own = _rotation_of_vote(vote, len(votes), data.axes, data.orientation == "any")
                    matrices = np.tile(own, (size, 1, 1)) if matrices is None else own @ matrices
                seed = np.uint32(vote) if len(votes) > 1 else None
                pending.append(self._start(batch, matrices, seed))
            yield group, pending

    def _start(self, batch: Batch, matrices: Rotations | None, seed: Any) -> Any:
        rows = parallel.own_rows(len(batch.mask))
        share = jax.tree.map(lambda array: array[rows.start : rows.stop], (batch, matrices))
        scores = self.program.scores
        if self.is_built_in:
            scores = functools.partial(traces.scores, self.program)
        with parallel.all_devices():
            try:
                return scores(self._on_devices, *parallel.shard(share), seed)
            except (flax.errors.ScopeParamShapeError, flax.errors.ScopeParamNotFoundError) as error:
                raise UsageError(
                    f"the module does not fit the weights: {first_line(error)}"
                ) from error

    @functools.cached_property
    def _on_devices(self) -> Any:
        parallel.make_room_for_programs()
        return parallel.replicate(self.variables)


def _one_ahead[Job](jobs: Iterator[Job]) -> Iterator[Job]:
    """Starts each job before it yields the last, so that the devices work while the host does."""
    waiting = list(itertools.islice(jobs, 1))
    for job in jobs:
        yield waiting.pop()
        waiting.append(job)
    yield from waiting


def _finished(group: Group, pending: list[Any], bar: Any) -> Iterator[tuple[int, Piece, Any]]:
    """Waits for a batch. Yields each piece's item, the piece, and its scores stacked by vote."""
    scores = jax.tree.map(lambda *votes: np.stack(votes, axis=1), *parallel.collect(pending))
    leaves, structure = jax.tree.flatten(scores)
    if not all(np.isfinite(leaf[: len(group)].sum(dtype=np.float64)) for leaf in leaves):
        raise UsageError("the model's scores are not finite, so its weights have diverged")
    bar.update(len(group))
    for slot, (item, piece) in enumerate(group):
        yield item, piece, structure.unflatten([leaf[slot] for leaf in leaves])


def _rotation_of_vote(vote: int, votes: int, axes: int, is_free: bool) -> Float[np.ndarray, "d d"]:
    if is_free and axes == 3:
        return rotations.spread_rotations()[vote * 7 % rotations.COUNT].astype(np.float32)
    matrix, angle = np.eye(axes, dtype=np.float32), 2 * np.pi * vote / votes
    matrix[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return matrix
