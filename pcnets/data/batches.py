"""Batches of one fixed shape, in an order that depends on the seed and the step alone."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pcnets.data.shapes import Shapes

AnyArray = Array | np.ndarray


class Batch(NamedTuple):
    """Padded clouds. One with no real point is filler, and counts for nothing.

    Normals turn with their cloud, and `features`, such as colors, do not.
    """

    points: Float[AnyArray, "b n d"]
    mask: Bool[AnyArray, "b n"]
    labels: Int[AnyArray, " b"]
    normals: Float[AnyArray, "b n d"] | None = None
    features: Float[AnyArray, "b n c"] | None = None

    @property
    def real(self) -> Bool[AnyArray, " b"]:
        """Which clouds are not filler."""
        return self.mask.sum(axis=1) > 0

    def inputs(self) -> dict[str, Any]:
        """The arguments for a model."""
        channels = [array for array in (self.normals, self.features) if array is not None]
        features = jnp.concatenate(channels, axis=-1) if channels else None
        return {"points": self.points, "features": features, "mask": self.mask}


def epoch_order(count: int, batch_size: int, seed: Sequence[int]) -> list[Int[np.ndarray, " b"]]:
    """Every item once, in batches of nearly equal size, since a tiny one skews batch norm."""
    return np.array_split(np.random.default_rng(seed).permutation(count), -(-count // batch_size))


def training_batch(
    shapes: Shapes, items: Int[np.ndarray, " b"], size: int, num_points: int, seed: Sequence[int]
) -> Batch:
    """The items, filled up to `size`, each with its own draw of points."""
    clouds = [shapes.draw(item, num_points, (*seed, item)) for item in items.tolist()]
    return _padded(clouds, shapes.labels[items], size, num_points)


def evaluation_batches(
    shapes: Shapes, size: int, num_points: int, votes: int
) -> Iterator[list[Batch]]:
    """Every item once, as a batch for each vote. A shape's draw does not depend on its place."""
    for start in range(0, len(shapes), size):
        items = np.arange(start, min(start + size, len(shapes)))
        draws = (
            [shapes.draw(item, num_points, (vote,)) for item in items.tolist()]
            for vote in range(votes)
        )
        yield [_padded(clouds, shapes.labels[items], size, num_points) for clouds in draws]


def _padded(clouds: Sequence[np.ndarray], labels: np.ndarray, size: int, num_points: int) -> Batch:
    rows = np.zeros((size, num_points, clouds[0].shape[1]), np.float32)
    mask = np.zeros((size, num_points), bool)
    for slot, cloud in enumerate(clouds):
        rows[slot, : len(cloud)], mask[slot, : len(cloud)] = cloud, True
    normals = rows[..., 3:] if rows.shape[-1] > 3 else None
    return Batch(rows[..., :3], mask, np.pad(labels, (0, size - len(labels))), normals)
