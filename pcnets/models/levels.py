"""The encoder of PointNet and of every PointNet++."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray

from pcnets.layers import Level, PointSet
from pcnets.layers.level import abstract_in_turn, group_in_turn
from pcnets.models.classifier import Encoder


class Groups(NamedTuple):
    """The canonical order, unless no level needs it, and each level's groups."""

    order: Int[Array, "b n"] | None
    groups: list[Any]


class LevelEncoder(Encoder):
    """Takes a cloud through `levels`, of which the last leaves one point."""

    levels: Sequence[Level]

    @nn.nowrap
    def geometry(self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool) -> Groups:
        num_samples = max(level.num_samples() for level in self.levels)
        order = cloud.canonical_order(num_samples, key) if num_samples else None
        return Groups(order, group_in_turn(self.levels, _in_order(cloud, order))[1])

    def __call__(self, cloud: PointSet, geometry: Groups, *, train: bool) -> Float[Array, "b c"]:
        cloud = _in_order(cloud, geometry.order)
        whole = abstract_in_turn(self.levels, cloud, geometry.groups, train=train)
        if whole.features is None or whole.features.shape[1] != 1:
            raise ValueError("the last level must leave one point, as GroupAll does")
        return whole.features[:, 0]


def _in_order(cloud: PointSet, order: Int[Array, "b n"] | None) -> PointSet:
    return cloud if order is None else cloud.take(order)
