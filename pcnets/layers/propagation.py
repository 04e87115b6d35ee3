"""The way back up PointNet++, from few points to many."""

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
    """Interpolates a coarse level's features at finer points, and reads them with a shared MLP.

    The MLP takes the interpolated features, then those that the fine points have of their own.

        coarse = SetAbstraction(128, scales)(points, features, mask)
        fine = FeaturePropagation((128, 128))(coarse, (points, features, mask))
    """

    widths: Sequence[int]
    k: int = 3

    def __call__(
        self, coarse: Sequence[Any], fine: Sequence[Any], *, train: bool = False
    ) -> PointSet:
        """Takes two of `(points, features, mask)` in any order, and gives the fine one's order."""
        coarse, fine = (_checked(cloud) for cloud in (coarse, fine))
        # Ties between equally near points go by index, which must not be the caller's.
        order = with_automatic_axes(
            sorting.by_coordinates, coarse.points, coarse.mask, coarse.features
        )
        coarse = coarse.take(order)
        features = self.propagate(coarse, fine, self.neighbors(coarse, fine), train=train)
        return fine._replace(features=zero_padding(features, fine.mask))

    @nn.nowrap
    def neighbors(self, coarse: PointSet, fine: PointSet) -> Neighbors:
        """The geometry, which needs no parameters and no features."""
        k = min(self.k, coarse.mask.shape[1])
        return ops.nearest_neighbors(coarse.points, fine.points, k=k, mask=coarse.mask)

    @nn.compact
    def propagate(
        self, coarse: PointSet, fine: PointSet, neighbors: Neighbors, *, train: bool
    ) -> Float[Array, "b n width"]:
        """The fine points' new features. Those of padding mean nothing."""
        if coarse.features is None:
            raise ValueError("the coarse points need features to propagate")
        weights = interpolation.inverse_square_weights(coarse.points, fine.points, neighbors)
        blended = interpolation.blend(coarse.features, neighbors[0], weights, train=train)
        joined = Activations.of(blended, fine.features)
        return shared_mlp(joined, self.widths, fine.mask, train=train).resolved()


def _checked(cloud: Any) -> PointSet:
    return PointSet.of(*cloud) if isinstance(cloud, tuple | list) else PointSet.of(cloud)
