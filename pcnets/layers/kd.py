"""The layers of Kd-Net (Klokov and Lempitsky, 2017)."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pcnets.layers.dense import DenseNorm
from pcnets.ops.merging import merge_levels
from pcnets.ops.mlp import Merge


class KdMerge(nn.Module):
    """Goes up a kd-tree by one level for each of `widths`.

    A parent is `relu(norm(kernel[axis] @ [left, right] + bias[axis]))`, by its split axis.

    Attributes:
        widths: Of each level's features, from the lowest up.
        num_axes: The tree's number of coordinates, or 1 for weights that all axes share.
        leaf_width: If given, Dense, norm and ReLU first embed each input node on its own.
    """

    widths: Sequence[int]
    num_axes: int = 3
    leaf_width: int | None = None

    @nn.compact
    def __call__(
        self,
        nodes: Float[Array, "b n c"],
        axes: Int[Array, "b splits"],
        mask: Bool[Array, " b"] | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "b parents width"]:
        """Takes one level's nodes in order, and the whole tree's axes. `mask` marks real clouds."""
        batch, count, inputs = nodes.shape
        if count & (count - 1) or not 2 <= 1 << len(self.widths) <= count <= axes.shape[-1] + 1:
            raise ValueError(
                f"cannot go up {len(self.widths)} levels from {count} nodes "
                f"in a tree of {axes.shape[-1]} splits"
            )
        mask = jnp.ones(batch, bool) if mask is None else mask
        layers, embedding, levels = [], None, []
        if self.leaf_width:
            layers.append(DenseNorm(inputs, self.leaf_width, name="leaf"))
            embedding, inputs = layers[0].arrays(train=train), self.leaf_width
        for depth, width in enumerate(self.widths):
            layers.append(DenseNorm(2 * inputs, width, self.num_axes, name=f"level_{depth}"))
            shape = self.num_axes, width
            biases = self.param(f"biases_{depth}", nn.initializers.zeros, shape, jnp.float32)
            levels.append(Merge(layers[-1].arrays(train=train), biases))
            inputs = width

        nodes = jnp.where(mask[:, None, None], nodes, 0.0)
        merged, used = merge_levels(nodes, axes, mask.astype(jnp.float32), embedding, levels)
        if train:
            for layer, statistics in zip(layers, used, strict=True):
                layer.track(statistics, mask.any())
        return merged
