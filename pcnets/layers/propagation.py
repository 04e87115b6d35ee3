"""Feature propagation, the decoder layer of PointNet++."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
from jaxtyping import Array, Float

from pcnets import ops
from pcnets.layers.dense import shared_mlp
from pcnets.layers.point_set import PointSet
from pcnets.ops import interpolation, sorting
from pcnets.ops.clouds import zero_padding
from pcnets.ops.fused.dense import Activations
from pcnets.ops.neighbors import Neighbors
from pcnets.ops.sharding import with_automatic_axes


class FeaturePropagation(nn.Module):
    """Interpolates a coarse level's features at finer points, and applies a shared MLP.

    The MLP reads the interpolated features, followed by the fine points' own.

        coarse = SetAbstraction(128, scales)(points, features, mask)
        fine = FeaturePropagation((128, 128))(coarse, (points, features, mask))

    Attributes:
        widths: The width of each layer of the MLP.
        k: How many coarse points each fine point interpolates between.
    """

    widths: Sequence[int]
    k: int = 3

    def __call__(
        self, coarse: Sequence[Any], fine: Sequence[Any], *, train: bool = False
    ) -> PointSet:
        """Computes new features for the fine points.

        Args:
            coarse: `(points, features, mask)` of the coarse level. The mask may be left out.
            fine: The same for the fine level, or only its points.
            train: Uses batch statistics, which needs mutable `batch_stats`.

        Returns:
            The fine points in the order given, with their new features.

        Raises:
            ValueError: If the coarse points have no features, or the shapes do not agree.
        """
        coarse, fine = (_as_point_set(cloud) for cloud in (coarse, fine))
        # Ties between equally near points go by index, so sort to be free of the caller's order.
        order = with_automatic_axes(
            sorting.by_coordinates, coarse.points, coarse.mask, coarse.features
        )
        coarse = coarse.take(order)
        features = self.propagate(coarse, fine, self.neighbors(coarse, fine), train=train)
        return fine._replace(features=zero_padding(features, fine.mask))

    @nn.nowrap
    def neighbors(self, coarse: PointSet, fine: PointSet) -> Neighbors:
        """Finds each fine point's nearest coarse points, without parameters or features.

        Args:
            coarse: The points to interpolate from.
            fine: The points to interpolate at.

        Returns:
            `(indices, valid)`, as `pcnets.ops.nearest_neighbors` returns them.
        """
        k = min(self.k, coarse.mask.shape[1])
        return ops.nearest_neighbors(coarse.points, fine.points, k=k, mask=coarse.mask)

    @nn.compact
    def propagate(
        self, coarse: PointSet, fine: PointSet, neighbors: Neighbors, *, train: bool
    ) -> Float[Array, "b n width"]:
        """Computes the fine points' features from neighbors that were found earlier.

        Args:
            coarse: The points to interpolate from, with their features.
            fine: The points to interpolate at.
            neighbors: What `neighbors` returned for them.
            train: Uses batch statistics.

        Returns:
            A row of features for each fine point. Rows of padding hold arbitrary values.

        Raises:
            ValueError: If the coarse points have no features.
        """
        if coarse.features is None:
            raise ValueError("the coarse points need features to propagate")
        weights = interpolation.inverse_square_weights(coarse.points, fine.points, neighbors)
        sums = interpolation.weighted_sum(coarse.features, neighbors[0], weights, train=train)
        joined = Activations.of(sums, fine.features)
        return shared_mlp(joined, self.widths, fine.mask, train=train).materialize()


def _as_point_set(cloud: Any) -> PointSet:
    return PointSet.of(*cloud) if isinstance(cloud, tuple | list) else PointSet.of(cloud)
