"""The interface of a PointNet++ level, which groups points and then computes their features."""

import abc
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
from jaxtyping import ArrayLike, Bool, PRNGKeyArray, Real

from pcnets.layers.point_set import PointSet


class Level(nn.Module, abc.ABC):
    """The base class of layers that summarise a cloud as features at fewer points.

    A subclass defines `num_samples`, `group` and `abstract`. The last two take a cloud in canonical
    order (see `pcnets.ops.canonical_order`) and keep that order. Every level's centers are then a
    prefix of its input, and a stack of levels sorts and samples only once.
    """

    def __call__(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        train: bool = False,
    ) -> PointSet:
        """Applies the level to clouds whose points are in any order.

        A `sampling` key among the module's `rngs` makes the first center random.

        Args:
            points: The clouds, with up to three coordinates.
            features: A row of features for each point.
            mask: Which points are real. By default, all that are finite.
            train: Uses batch statistics, which needs mutable `batch_stats`.

        Returns:
            The centers with their features and mask, so levels chain as `second(*first(points))`.

        Raises:
            ValueError: If the shapes are not those above.
        """
        cloud = PointSet.of(points, features, mask)
        if self.num_samples():
            cloud = cloud.take(cloud.canonical_order(self.num_samples(), sampling_key(self)))
        return self.abstract(cloud, self.group(cloud)[1], train=train)

    @abc.abstractmethod
    def num_samples(self) -> int:
        """Returns how many farthest point samples the level's input must begin with."""

    @abc.abstractmethod
    def group(self, cloud: PointSet) -> tuple[PointSet, Any]:
        """Chooses the centers and their groups, without parameters or features.

        Args:
            cloud: The input, in canonical order.

        Returns:
            The centers without features, and their groups as any pytree.
        """

    @abc.abstractmethod
    def abstract(self, cloud: PointSet, groups: Any, *, train: bool) -> PointSet:
        """Computes the features of the centers.

        Args:
            cloud: The input, in canonical order.
            groups: The groups that `group` returned for it.
            train: Uses batch statistics.

        Returns:
            The centers with their features.
        """


class Stage(Level):
    """Several levels as one, such as a set abstraction and the residual blocks that follow it.

    Attributes:
        levels: From fine to coarse.
    """

    levels: Sequence[Level]

    @nn.nowrap
    def num_samples(self) -> int:
        return max(level.num_samples() for level in self.levels)

    @nn.nowrap
    def group(self, cloud: PointSet) -> tuple[PointSet, list[Any]]:
        return group_levels(self.levels, cloud)

    def abstract(self, cloud: PointSet, groups: Sequence[Any], *, train: bool) -> PointSet:
        return abstract_levels(self.levels, cloud, groups, train=train)


def sampling_key(module: nn.Module) -> PRNGKeyArray | None:
    """Returns a key from the `sampling` stream, or None if the caller gave no such stream."""
    return module.make_rng("sampling") if module.has_rng("sampling") else None


def group_levels(levels: Sequence[Level], cloud: PointSet) -> tuple[PointSet, list[Any]]:
    """Groups a stack of levels, and returns the last one's centers and every level's groups."""
    groups = []
    for level in levels:
        cloud, found = level.group(cloud)
        groups.append(found)
    return cloud, groups


def abstract_levels(
    levels: Sequence[Level], cloud: PointSet, groups: Sequence[Any], *, train: bool
) -> PointSet:
    """Applies a stack of levels, given their groups, and returns the last one's output."""
    for level, found in zip(levels, groups, strict=True):
        cloud = level.abstract(cloud, found, train=train)
    return cloud
