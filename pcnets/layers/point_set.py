"""A batch of clouds as it passes from one layer to the next."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from pcnets import ops
from pcnets.ops.clouds import check_rows, checked, zero_padding

_MOST_COORDINATES = 3


class PointSet(NamedTuple):
    """Points with their features. Rows where `mask` is false are padding, and hold zeros."""

    points: Float[Array, "b n d"]
    features: Float[Array, "b n c"] | None
    mask: Bool[Array, "b n"]

    @classmethod
    def of(
        cls,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
    ) -> PointSet:
        """Checks a caller's arrays, and clears whatever their padding holds."""
        shape = jnp.shape(points)
        if len(shape) != 3 or shape[-1] > _MOST_COORDINATES:
            raise ValueError(
                f"points must have shape (batch, points, 3), or 2 for flat clouds, got {shape}. "
                f"Channels come last, and any beyond the coordinates go in `features`."
            )
        points, mask = checked(points, mask)
        if features is None:
            return cls(points, None, mask)
        check_rows(features, mask)
        features = jnp.asarray(features, points.dtype)
        return cls(points, zero_padding(features, mask), mask)

    def canonical_order(self, num_samples: int, key: PRNGKeyArray | None) -> Int[Array, "b n"]:
        """See `ops.canonical_order`. A small cloud gives as many samples as it has points."""
        num_samples = min(num_samples, self.mask.shape[1])
        return ops.canonical_order(
            self.points, num_samples, mask=self.mask, key=key, features=self.features
        )

    def take(self, indices: Int[Array, "b m"]) -> PointSet:
        """The rows at `indices`."""
        points, features, mask = jax.tree.map(
            lambda array: ops.gather(array, indices), self._replace(mask=self.mask[..., None])
        )
        return PointSet(points, features, mask[..., 0])

    def first(self, count: int) -> PointSet:
        """The first rows, without features. In canonical order they are farthest point samples."""
        return PointSet(self.points[:, :count], None, self.mask[:, :count])
