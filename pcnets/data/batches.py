"""Batches of one fixed shape, whose contents depend on the seed and the step alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pcnets.data.datasets import DataSettings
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


def training_batch(
    shapes: Shapes,
    items: Int[np.ndarray, " b"],
    size: int,
    settings: DataSettings,
    seed: Sequence[int],
) -> Batch:
    """The items, filled up to `size`, each with its own draw of points."""
    return _draw(shapes, items, size, settings, [(*seed, slot) for slot in range(len(items))])


def evaluation_batch(
    shapes: Shapes, items: Int[np.ndarray, " b"], size: int, settings: DataSettings, vote: int
) -> Batch:
    """Likewise, but a shape's draw depends on the vote alone, and not on its place."""
    return _draw(shapes, items, size, settings, [(vote,)] * len(items))


def _draw(
    shapes: Shapes,
    items: np.ndarray,
    size: int,
    settings: DataSettings,
    seeds: Sequence[Sequence[int]],
) -> Batch:
    count, axes = settings.num_points, shapes.axes
    rows = np.zeros((size, count, axes * (1 + settings.normals)), np.float32)
    mask = np.zeros((size, count), bool)
    for slot, (item, seed) in enumerate(zip(items.tolist(), seeds, strict=True)):
        cloud = shapes.items[item].draw(count, seed, normals=settings.normals)
        rows[slot, : len(cloud)], mask[slot, : len(cloud)] = cloud, True
    labels = np.pad(shapes.labels[items], (0, size - len(items)))
    return Batch(rows[..., :axes], mask, labels, rows[..., axes:] if settings.normals else None)
