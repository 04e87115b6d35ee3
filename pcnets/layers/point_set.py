"""A batch of clouds as it passes from one layer to the next."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from pcnets import ops
from pcnets.ops.byte_order import any_byte_order
from pcnets.ops.clouds import check_rows, prepare_points, zero_padding

_MAX_COORDINATES = 3


class PointSet(NamedTuple):
    """A batch of clouds with their features and mask.

    Attributes:
        points: The coordinates.
        features: A row of features for each point, or None.
        mask: Which points are real. The other rows are padding, and hold zeros.
    """

    points: Float[Array, "b n d"]
    features: Float[Array, "b n c"] | None
    mask: Bool[Array, "b n"]

    @classmethod
    @any_byte_order
    def of(
        cls,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
    ) -> PointSet:
        """Checks a caller's arrays, converts them to floats and zeroes their padding.

        Args:
            points: The clouds, with up to three coordinates.
            features: A row of features for each point.
            mask: Which points are real. Those that are not finite never are.

        Returns:
            The point set.

        Raises:
            ValueError: If the shapes are not those above, or `mask` is not boolean.
        """
        shape = jnp.shape(points)
        if len(shape) != 3 or shape[-1] > _MAX_COORDINATES:
            raise ValueError(
                f"points must have shape (batch, points, 3), or 2 for flat clouds, got {shape}. "
                f"Channels come last, and any beyond the coordinates go in `features`."
            )
        points, mask = prepare_points(points, mask)
        if features is None:
            return cls(points, None, mask)
        check_rows(features, mask)
        features = jnp.asarray(features, points.dtype)
        return cls(points, zero_padding(features, mask), mask)

    def canonical_order(self, num_samples: int, key: PRNGKeyArray | None) -> Int[Array, "b n"]:
        """Computes `pcnets.ops.canonical_order` of these clouds.

        Args:
            num_samples: How many farthest point samples come first. It may exceed the cloud's size.
            key: Makes the first sample random.

        Returns:
            A permutation of each cloud's indices, to pass to `take`.
        """
        num_samples = min(num_samples, self.mask.shape[1])
        return ops.canonical_order(
            self.points, num_samples, mask=self.mask, key=key, features=self.features
        )

    def take(self, indices: Int[Array, "b m"]) -> PointSet:
        """Selects points by index.

        Args:
            indices: The points to take from each cloud.

        Returns:
            Those points with their features and mask.
        """
        points, features, mask = jax.tree.map(
            lambda array: ops.gather(array, indices), self._replace(mask=self.mask[..., None])
        )
        return PointSet(points, features, mask[..., 0])

    def first(self, count: int) -> PointSet:
        """Selects the first points, which in canonical order are farthest point samples.

        Args:
            count: How many to take from each cloud.

        Returns:
            Those points with their mask, and without features.
        """
        return PointSet(self.points[:, :count], None, self.mask[:, :count])
