"""Kd-Net for segmentation: an encoder up the tree, and a decoder back down it."""

from collections.abc import Sequence

import flax.linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray

from pcnets import ops
from pcnets.layers import KdMerge, KdSplit, PointSet
from pcnets.layers.dense import DenseNorm
from pcnets.models.kdnet import Leaves
from pcnets.models.segmenter import Hourglass
from pcnets.ops import interpolation

PART_WIDTHS = 64, 64, 64, 64, 64, 128, 128, 128, 128, 256, 256, 256, 256


class KdHourglass(Hourglass):
    """Kd-Net's encoder and decoder, with a skip connection at each level of the tree.

    Each point takes the features of its nearest leaf. That is the point itself, unless the cloud
    has more points than the tree has leaves.

    Attributes:
        widths: The leaves' width, then each level's, in the encoder and the decoder alike.
        bottleneck: The width of a layer between the encoder's root and the decoder's.
        gamma: How strongly a random tree prefers the widest axis. None always takes the widest.
        repeat_noise: The most that a repeated point is moved along each axis.
    """

    widths: Sequence[int]
    bottleneck: int = 512
    gamma: float | None = 10.0
    repeat_noise: float = 1e-4

    @nn.nowrap
    def geometry(
        self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool
    ) -> tuple[Leaves, Int[Array, "b n 1"]]:
        leaves = Leaves.of(cloud, len(self.widths) - 1, key, self.gamma, self.repeat_noise, train)
        positions = ops.gather(cloud.points, leaves.sources) + leaves.noise
        return leaves, ops.nearest_neighbors(positions, cloud.points, k=1)[0]

    @nn.compact
    def __call__(
        self, cloud: PointSet, geometry: tuple[Leaves, Array], category: Array, *, train: bool
    ) -> Float[Array, "b n c"]:
        (leaves, nearest), real, axes = geometry, cloud.mask.any(axis=1), cloud.points.shape[-1]
        merge = KdMerge(self.widths[1:], axes, self.widths[0], name="merge")
        levels = merge.fused_levels(leaves.inputs(cloud), leaves.axes, real, train=train)

        wide = nn.relu(nn.Dense(self.bottleneck, name="bottleneck")(levels[-1].materialize()))
        mirror = DenseNorm(self.bottleneck, self.widths[-1], name="mirror")
        root = mirror(wide, real[:, None], train=train)

        split = KdSplit(self.widths[-2::-1], axes, name="split")
        x = split.fused_output(root, leaves.axes, real, levels[::-1], train=train)
        weights = cloud.mask[..., None].astype(cloud.points.dtype)
        x = x.map_rows(
            lambda leaves: interpolation.weighted_sum(leaves, nearest, weights, train=train)
        )
        return x.materialize()
