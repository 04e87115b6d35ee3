"""Batches of one fixed shape, whose contents depend on the seed and the step alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

type AnyArray = Array | np.ndarray
type Seed = Sequence[int]

UNLABELLED = -1


class Batch(NamedTuple):
    """Padded clouds. One with no real point is filler, and counts for nothing.

    Attributes:
        points: The coordinates.
        mask: Which of them are real.
        labels: The output that is right for each cloud or each point, or `UNLABELLED`.
        normals: They turn with their cloud.
        features: Those that do not, such as colors.
        category: Each cloud's, if its points are labelled with parts.
        class_weights: Of each class of points in a cloud's loss. At zero the cloud cannot have it.
    """

    points: Float[AnyArray, "b n d"]
    mask: Bool[AnyArray, "b n"]
    labels: Int[AnyArray, " b"] | Int[AnyArray, "b n"]
    normals: Float[AnyArray, "b n d"] | None = None
    features: Float[AnyArray, "b n c"] | None = None
    category: Int[AnyArray, " b"] | None = None
    class_weights: Float[AnyArray, "b classes"] | None = None

    @classmethod
    def of(cls, clouds: Sequence[Batch], size: int, num_points: int) -> Batch:
        """Stacks clouds that lack the batch axis, with zeros for all that is left over."""

        def stack(path: Any, *arrays: Any) -> np.ndarray:
            shape = np.shape(arrays[0])
            if shape and path[0].name != "class_weights":
                shape = num_points, *shape[1:]
            stacked = np.zeros((size, *shape), arrays[0].dtype)
            for slot, array in enumerate(arrays):
                stacked[(slot, slice(len(array))) if shape else slot] = array
            return stacked

        return jax.tree.map_with_path(stack, *clouds)

    @property
    def real(self) -> Bool[AnyArray, " b"]:
        """Which clouds are not filler."""
        return self.mask.sum(axis=1) > 0

    def inputs(self) -> dict[str, Any]:
        """The keywords for a model, beside its points."""
        channels = [array for array in (self.normals, self.features) if array is not None]
        inputs: dict[str, Any] = {"mask": self.mask}
        if channels:
            inputs["features"] = jnp.concatenate(channels, axis=-1)
        return inputs if self.category is None else inputs | {"category": self.category}


def training_batch(
    split: Any, items: Int[np.ndarray, " b"], rows: int | range, settings: Any, seed: Seed
) -> Batch:
    """Those rows, or so many, of the items and then filler. Each has its own draw of points."""
    rows = range(rows) if isinstance(rows, int) else rows
    clouds = [
        split.draw(int(items[row]), settings, (*seed, row)) for row in rows if row < len(items)
    ]
    if clouds:
        return Batch.of(clouds, len(rows), settings.num_points)
    return jax.tree.map(np.zeros_like, training_batch(split, items[:1], len(rows), settings, seed))


def evaluation_batch(
    split: Any, items: Int[np.ndarray, " b"], size: int, settings: Any, vote: int
) -> Batch:
    """The items, filled up to `size`. A shape's draw depends on the vote, and not on its place."""
    clouds = [split.draw(item, settings, (vote,)) for item in items.tolist()]
    return Batch.of(clouds, size, settings.num_points)
