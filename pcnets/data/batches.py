"""A batch of clouds, padded to one fixed shape."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

type AnyArray = Array | np.ndarray
type Seed = Sequence[int]

UNLABELLED = -1


def ruled_out[Labels: (int, Array)](labels: Labels) -> Labels:
    """Converts a class to the label of a point that is only known not to have it, and back."""
    return UNLABELLED - 1 - labels


class Batch(NamedTuple):
    """Padded clouds. A cloud with no real point is padding, and counts for nothing.

    Attributes:
        points: The coordinates.
        mask: Which of them are real.
        labels: The class of each cloud or each point (or `UNLABELLED`), or each cloud's targets.
        normals: Unit vectors, which rotate with their cloud.
        features: Further inputs for each point, such as colors.
        category: Each cloud's category, if its points are labelled with parts.
        class_weights: Each class's weight in a cloud's loss, or 0 if the cloud cannot have it.
        rotation: The rotation that each cloud has been given, if any.
        taught: A teacher's descriptor of each cloud, in a run that has one.
    """

    points: Float[AnyArray, "b n d"]
    mask: Bool[AnyArray, "b n"]
    labels: Int[AnyArray, " b"] | Int[AnyArray, "b n"] | Float[AnyArray, "b targets"]
    normals: Float[AnyArray, "b n d"] | None = None
    features: Float[AnyArray, "b n c"] | None = None
    category: Int[AnyArray, " b"] | None = None
    class_weights: Float[AnyArray, "b classes"] | None = None
    rotation: Float[AnyArray, "b d d"] | None = None
    taught: Float[AnyArray, "b width"] | None = None

    @classmethod
    def stack(cls, clouds: Sequence[Batch], size: int, num_points: int) -> Batch:
        """Stacks clouds that lack the batch axis, and pads points and clouds with zeros."""

        def stacked(*arrays: Any) -> np.ndarray:
            shape, dtype = np.shape(arrays[0]), arrays[0].dtype
            # Class weights and targets are the only floats that are not given for each point.
            if shape and (len(shape) > 1 or dtype.kind != "f"):
                shape = num_points, *shape[1:]
            padded = np.zeros((size, *shape), dtype)
            for slot, array in enumerate(arrays):
                padded[(slot, slice(len(array))) if shape else slot] = array
            return padded

        return jax.tree.map(stacked, *clouds)

    @property
    def real(self) -> Bool[AnyArray, " b"]:
        """Which clouds are not padding."""
        return self.mask.sum(axis=1) > 0

    def inputs(self) -> dict[str, Any]:
        """Returns the keyword arguments that a model takes beside the points."""
        channels = [array for array in (self.normals, self.features) if array is not None]
        inputs: dict[str, Any] = {"mask": self.mask}
        if channels:
            inputs["features"] = jnp.concatenate(channels, axis=-1)
        return inputs if self.category is None else inputs | {"category": self.category}
