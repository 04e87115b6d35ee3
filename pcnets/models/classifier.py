"""A classifier made of levels: PointNet and every PointNet++."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from pcnets.layers import ClassifierHead, Level, PointSet
from pcnets.layers.level import abstract_in_turn, group_in_turn, sampling_key


class Geometry(NamedTuple):
    """All that a network derives from coordinates alone."""

    order: Int[Array, "b n"] | None
    groups: list[Any]


class Classifier(nn.Module):
    """Takes a cloud through `levels`, of which the last leaves one point, and then `head`."""

    levels: Sequence[Level]
    head: ClassifierHead

    def __call__(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        train: bool = False,
        geometry: Geometry | None = None,
    ) -> Float[Array, "b classes"]:
        """Gives logits. Training needs a `dropout` key; `sampling` randomises the first center."""
        if geometry is None:
            geometry = self.geometry(points, features, mask, key=sampling_key(self))
        cloud = _in_order(PointSet.of(points, features, mask), geometry.order)
        whole = abstract_in_turn(self.levels, cloud, geometry.groups, train=train)
        if whole.features is None or whole.features.shape[1] != 1:
            raise ValueError("a classifier's last level must leave one point, as GroupAll does")
        return self.head(whole.features[:, 0], whole.mask[:, 0], train=train)

    @nn.nowrap
    def geometry(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> Geometry:
        """Samples and groups without parameters. Features only order coincident points."""
        cloud = PointSet.of(points, features, mask)
        num_samples = max(level.num_samples() for level in self.levels)
        order = cloud.canonical_order(num_samples, key) if num_samples else None
        return Geometry(order, group_in_turn(self.levels, _in_order(cloud, order))[1])


def _in_order(cloud: PointSet, order: Int[Array, "b n"] | None) -> PointSet:
    if order is not None and order.shape != cloud.mask.shape:
        raise ValueError(f"geometry is for {order.shape} points, but got {cloud.mask.shape}")
    return cloud if order is None else cloud.take(order)
