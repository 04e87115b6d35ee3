"""What the levels of a PointNet++ have in common: geometry first, then the network."""

import abc
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
from jaxtyping import ArrayLike, Bool, PRNGKeyArray, Real

from pcnets.layers.point_set import PointSet


class Level(nn.Module, abc.ABC):
    """Sums up a cloud as features at fewer points.

    `group` and `abstract` take a cloud in canonical order, and keep it so. Every level's centers
    are then a prefix of its input, and a stack of levels sorts and samples only once.
    """

    def __call__(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        train: bool = False,
    ) -> PointSet:
        """Takes clouds in any order. A `sampling` key makes the first center random."""
        cloud = PointSet.of(points, features, mask)
        if self.num_samples():
            cloud = cloud.take(cloud.canonical_order(self.num_samples(), sampling_key(self)))
        return self.abstract(cloud, self.group(cloud)[1], train=train)

    @abc.abstractmethod
    def num_samples(self) -> int:
        """How many farthest point samples its input must begin with."""

    @abc.abstractmethod
    def group(self, cloud: PointSet) -> tuple[PointSet, Any]:
        """The centers, and their groups as a pytree. It needs no parameters and no features."""

    @abc.abstractmethod
    def abstract(self, cloud: PointSet, groups: Any, *, train: bool) -> PointSet:
        """The centers with their features."""


def sampling_key(module: nn.Module) -> PRNGKeyArray | None:
    """The key that randomises geometry, if the caller gave one."""
    return module.make_rng("sampling") if module.has_rng("sampling") else None


def group_levels(levels: Sequence[Level], cloud: PointSet) -> tuple[PointSet, list[Any]]:
    """`Level.group` for a stack of levels."""
    groups = []
    for level in levels:
        cloud, found = level.group(cloud)
        groups.append(found)
    return cloud, groups


def abstract_levels(
    levels: Sequence[Level], cloud: PointSet, groups: Sequence[Any], *, train: bool
) -> PointSet:
    """`Level.abstract` for a stack of levels."""
    for level, found in zip(levels, groups, strict=True):
        cloud = level.abstract(cloud, found, train=train)
    return cloud
