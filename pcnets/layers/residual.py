"""A residual block after PointNeXt (Qian et al., 2022) and PointMetaBase (Lin et al., 2023)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from pcnets.layers.dense import DenseNorm
from pcnets.layers.grouping import Grouping, check_groups
from pcnets.layers.level import Level
from pcnets.layers.point_set import PointSet
from pcnets.ops.clouds import zero_padding
from pcnets.ops.fused.dense import Activations, linear
from pcnets.ops.fused.maxima import neighbor_maximum
from pcnets.ops.neighbors import Neighbors


class ResidualBlock(Level):
    """Refines each point's features with those of its neighbors, and keeps points and width.

    A linear layer runs on the points before they are grouped. Each point takes the maximum over its
    neighbors of that layer's output plus a linear term of the offset. A two-layer MLP of the result
    is added to the input. No layer runs on every neighbor, so the block costs little. See `Level`
    for how to call it; it needs features.

        ResidualBlock(Ball(radius=0.4, k=16), unit=0.4)

    Attributes:
        grouping: Chooses each point's neighbors.
        unit: Offsets are divided by this length, which is often the ball's radius.
        expansion: How many times as wide as the features the MLP's hidden layer is.
    """

    grouping: Grouping
    unit: float = 1.0
    expansion: int = 2

    @nn.nowrap
    def num_samples(self) -> int:
        return 1  # A full ball keeps its first points, so they must be in canonical order.

    @nn.nowrap
    def group(self, cloud: PointSet) -> tuple[PointSet, Neighbors]:
        centers = cloud._replace(features=None)
        return centers, self.grouping(cloud.points, cloud.points, mask=cloud.mask)

    @nn.compact
    def abstract(self, cloud: PointSet, groups: Neighbors, *, train: bool) -> PointSet:
        points, features, mask = cloud
        if features is None:
            raise ValueError("a residual block needs features, so put it after a level")
        check_groups(groups, mask)
        width, glorot = features.shape[-1], nn.initializers.glorot_uniform()
        kernel = self.param("kernel", glorot, (width, width), jnp.float32)
        for_offsets = self.param("offset_kernel", glorot, (points.shape[-1], width), jnp.float32)

        # The term is linear, so an offset's is the difference of two points' terms.
        positions = (points - jax.lax.stop_gradient(points[:, :1])) / self.unit
        terms = jnp.matmul(positions, for_offsets, precision="highest")
        terms = jax.lax.optimization_barrier(terms)  # Or its gradient fuses with a slow transpose.
        values = linear(Activations.of(features), kernel, jnp.zeros(width), train=train) + terms
        pooled = neighbor_maximum(values, *groups, train=train) - terms

        x = Activations.of(zero_padding(pooled, mask & groups[1].any(axis=-1)))
        x = DenseNorm(width, self.expansion * width, name="expand").on_rows(x, mask, train=train)
        x = DenseNorm(x.width, width, name="project").on_rows(x, mask, train=train)
        summed = features + x.without_relu().materialize()
        return cloud._replace(features=zero_padding(nn.relu(summed), mask))
