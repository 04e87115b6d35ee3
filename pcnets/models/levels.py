"""The encoder of PointNet and of every PointNet++, alone and with a decoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from pcnets.layers import FeaturePropagation, Level, PointSet
from pcnets.layers.level import abstract_levels, group_levels
from pcnets.models.classifier import Encoder
from pcnets.models.segmenter import Hourglass
from pcnets.ops.neighbors import Neighbors


class Groups(NamedTuple):
    """The canonical order, unless no level needs it, and each level's groups."""

    order: Int[Array, "b n"] | None
    groups: list[Any]


class LevelEncoder(Encoder):
    """The encoder of PointNet and PointNet++, which applies a stack of levels.

    Attributes:
        levels: From fine to coarse. The last must leave one point, as `GroupAll` does, or a call
            raises `ValueError`.
    """

    levels: Sequence[Level]

    @nn.nowrap
    def geometry(self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool) -> Groups:
        order = _order(self.levels, cloud, key)
        return Groups(order, group_levels(self.levels, _in_order(cloud, order))[1])

    def __call__(self, cloud: PointSet, geometry: Groups, *, train: bool) -> Float[Array, "b c"]:
        cloud = _in_order(cloud, geometry.order)
        whole = abstract_levels(self.levels, cloud, geometry.groups, train=train)
        if whole.features is None or whole.features.shape[1] != 1:
            raise ValueError("the last level must leave one point, as GroupAll does")
        return whole.features[:, 0]


class LevelHourglass(Hourglass):
    """The encoder and decoder of PointNet++, with a skip connection at each level.

    Attributes:
        levels: The encoder, from fine to coarse.
        decoder: One layer for each level, from coarse to fine.
        skip_coordinates: Whether the decoder's last layer reads the points' coordinates as well as
            their features.
        num_categories: If not zero, that layer also reads the cloud's category, one-hot.
    """

    levels: Sequence[Level]
    decoder: Sequence[FeaturePropagation]
    skip_coordinates: bool = True
    num_categories: int = 0

    @nn.nowrap
    def geometry(
        self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool
    ) -> tuple[Groups, list[Neighbors]]:
        order = _order(self.levels, cloud, key)
        fine, centers, groups, neighbors = cloud, _in_order(cloud, order), [], []
        for level, step in zip(self.levels, self.decoder[::-1], strict=True):
            centers, found = level.group(centers)
            groups.append(found)
            neighbors.append(step.neighbors(centers, fine))
            fine = centers
        return Groups(order, groups), neighbors

    def __call__(
        self,
        cloud: PointSet,
        geometry: tuple[Groups, list[Neighbors]],
        category: Int[Array, " b"],
        *,
        train: bool,
    ) -> Float[Array, "b n c"]:
        (order, groups), neighbors = geometry
        skips, coarse = [self._first_skip(cloud, category)], _in_order(cloud, order)
        for level, found in zip(self.levels, groups, strict=True):
            coarse = level.abstract(coarse, found, train=train)
            skips.append(coarse)

        for step, fine, near in zip(self.decoder, skips[-2::-1], neighbors[::-1], strict=True):
            coarse = fine._replace(features=step.propagate(coarse, fine, near, train=train))
        assert coarse.features is not None
        return coarse.features

    @nn.nowrap
    def _first_skip(self, cloud: PointSet, category: Int[Array, " b"]) -> PointSet:
        """Returns the input points with the features that the decoder's last layer reads."""
        one_hot = jax.nn.one_hot(category, self.num_categories, dtype=cloud.points.dtype)
        channels = [jnp.broadcast_to(one_hot[:, None], (*cloud.mask.shape, self.num_categories))]
        if self.skip_coordinates:
            channels.append(cloud.points)
        if cloud.features is not None:
            channels.append(cloud.features)
        return cloud._replace(features=jnp.concatenate(channels, axis=-1))


def _order(
    levels: Sequence[Level], cloud: PointSet, key: PRNGKeyArray | None
) -> Int[Array, "b n"] | None:
    num_samples = max(level.num_samples() for level in levels)
    return cloud.canonical_order(num_samples, key) if num_samples else None


def _in_order(cloud: PointSet, order: Int[Array, "b n"] | None) -> PointSet:
    return cloud if order is None else cloud.take(order)
