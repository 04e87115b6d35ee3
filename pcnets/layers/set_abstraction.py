"""The levels of PointNet++ (Qi et al., 2017)."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pcnets.layers.dense import DenseNorm
from pcnets.layers.grouping import Grouping, check_groups
from pcnets.layers.level import Level, abstract_levels, group_levels
from pcnets.layers.point_set import PointSet
from pcnets.ops.fused.pooling import pool_groups
from pcnets.ops.neighbors import Neighbors


class Scale(NamedTuple):
    """One neighborhood size of a `SetAbstraction`, with its MLP.

    Attributes:
        grouping: Chooses each center's neighbors.
        widths: The width of each layer of the MLP.
        unit: The MLP reads offsets divided by this length, which is often the ball's radius.
    """

    grouping: Grouping
    widths: Sequence[int]
    unit: float = 1.0


class SetAbstraction(Level):
    """Samples centers, groups points around them, and max-pools a shared MLP over each group.

    The MLP reads each point's offset from its center, followed by its features. See `Level` for how
    to call it.

        SetAbstraction(512, (Scale(Ball(radius=0.2, k=32), widths=(64, 64, 128)),))

    Attributes:
        num_centers: How many farthest point samples to take. A smaller cloud uses all its points.
        scales: The neighborhoods of each center, whose pooled features are concatenated.
    """

    num_centers: int
    scales: Sequence[Scale]

    @nn.nowrap
    def num_samples(self) -> int:
        return self.num_centers

    @nn.nowrap
    def group(self, cloud: PointSet) -> tuple[PointSet, list[Neighbors]]:
        centers = cloud.first(self.num_centers)
        return centers, [
            scale.grouping(cloud.points, centers.points, mask=cloud.mask) for scale in self.scales
        ]

    @nn.compact
    def abstract(self, cloud: PointSet, groups: Sequence[Neighbors], *, train: bool) -> PointSet:
        centers, pooled = cloud.first(self.num_centers), []
        for number, (scale, (indices, valid)) in enumerate(zip(self.scales, groups, strict=True)):
            check_groups((indices, valid), centers.mask)
            weights = _slot_weights(valid & centers.mask[..., None])
            mlp = _PooledMLP(scale.widths, name=f"scale_{number}")
            in_units = cloud._replace(points=cloud.points / scale.unit)
            pooled.append(mlp(in_units, centers.points / scale.unit, indices, weights, train=train))
        return centers._replace(features=jnp.concatenate(pooled, axis=-1))


class GroupAll(Level):
    """A PointNet: max-pools a shared MLP over all points, to one center at the origin.

    See `Level` for how to call it.

    Attributes:
        widths: The width of each layer of the MLP.
        reach: If given, coordinates are clipped to this magnitude, so that one outlier cannot
            dominate the maximum.
    """

    widths: Sequence[int]
    reach: float | None = None

    @nn.nowrap
    def num_samples(self) -> int:
        return 0

    @nn.nowrap
    def group(self, cloud: PointSet) -> tuple[PointSet, None]:
        origin = jnp.zeros_like(cloud.points[:, :1])
        return PointSet(origin, None, cloud.mask.any(axis=1, keepdims=True)), None

    @nn.compact
    def abstract(self, cloud: PointSet, groups: None, *, train: bool) -> PointSet:
        center, _ = self.group(cloud)
        if self.reach:
            cloud = cloud._replace(points=cloud.points.clip(-self.reach, self.reach))
        weights = cloud.mask[:, None].astype(jnp.float32)
        mlp = _PooledMLP(self.widths, name="scale_0")
        return center._replace(features=mlp(cloud, center.points, None, weights, train=train))


class MultiResolution(Level):
    """Multi-resolution grouping: concatenates a stack's features with those of a single level.

    Where a cloud is sparse, the stack's small groups are unreliable and the direct level's large
    ones are not. See `Level` for how to call it.

    Attributes:
        levels: The stack, from fine to coarse.
        direct: A level that reads the input itself. It must have as many centers as the stack's
            last level, or a call raises `ValueError`.
    """

    levels: Sequence[Level]
    direct: Level

    @nn.nowrap
    def num_samples(self) -> int:
        return max(level.num_samples() for level in (*self.levels, self.direct))

    @nn.nowrap
    def group(self, cloud: PointSet) -> tuple[PointSet, tuple[list[Any], Any]]:
        centers, stacked = group_levels(self.levels, cloud)
        direct_centers, direct = self.direct.group(cloud)
        if centers.mask.shape != direct_centers.mask.shape:
            raise ValueError(
                f"levels end at {centers.mask.shape[1]} centers, "
                f"but direct at {direct_centers.mask.shape[1]}"
            )
        return centers, (stacked, direct)

    def abstract(self, cloud: PointSet, groups: tuple[list[Any], Any], *, train: bool) -> PointSet:
        stacked = abstract_levels(self.levels, cloud, groups[0], train=train)
        direct = self.direct.abstract(cloud, groups[1], train=train)
        assert stacked.features is not None and direct.features is not None
        return stacked._replace(features=jnp.concatenate([stacked.features, direct.features], -1))


class _PooledMLP(nn.Module):
    """Owns the variables of `pool_groups`."""

    widths: Sequence[int]

    @nn.compact
    def __call__(
        self,
        cloud: PointSet,
        centers: Float[Array, "b m d"],
        indices: Int[Array, "b m k"] | None,
        weights: Float[Array, "b m k"],
        *,
        train: bool,
    ) -> Float[Array, "b m width"]:
        inputs = centers.shape[-1] + (0 if cloud.features is None else cloud.features.shape[-1])
        layers = [
            DenseNorm(before, after, name=f"layer_{depth}")
            for depth, (before, after) in enumerate(itertools.pairwise([inputs, *self.widths]))
        ]
        arrays = [layer.arrays(train=train) for layer in layers]
        pooled, used = pool_groups(cloud.points, cloud.features, centers, indices, weights, arrays)
        if train:
            for layer, statistics in zip(layers, used, strict=True):
                layer.update_statistics(statistics, weights.any())
        return pooled


def _slot_weights(valid: Bool[Array, "b m k"]) -> Float[Array, "b m k"]:
    """Returns how many times each slot counts in batch statistics.

    A group's empty slots count as repeats of its first point, as in the authors' code.
    """
    k = valid.shape[-1]
    is_first = jnp.arange(k) == valid.argmax(axis=-1, keepdims=True)
    spare = k - valid.sum(axis=-1, keepdims=True)
    return (valid * (1 + is_first * spare)).astype(jnp.float32)
