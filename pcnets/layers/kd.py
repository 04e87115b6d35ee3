"""The layers of Kd-Net (Klokov and Lempitsky, 2017)."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pcnets.layers.dense import DenseNorm
from pcnets.ops.clouds import zero_padding
from pcnets.ops.fused.dense import Activations

type _Nodes = Float[Array, "b n c"] | Activations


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

    def __call__(
        self,
        nodes: Float[Array, "b n c"],
        axes: Int[Array, "b splits"],
        mask: Bool[Array, " b"] | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "b parents width"]:
        """Takes one level's nodes in order, and the whole tree's axes. `mask` marks real clouds."""
        return self.fused_levels(nodes, axes, mask, train=train)[-1].resolved()

    @nn.compact
    def fused_levels(
        self, nodes: Array, axes: Array, mask: Array | None = None, *, train: bool = False
    ) -> list[Activations]:
        """The same, but gives each level on the way, from the one that it was given."""
        count = nodes.shape[1]
        if count & (count - 1) or not 2 <= 1 << len(self.widths) <= count <= axes.shape[-1] + 1:
            raise ValueError(
                f"cannot go up {len(self.widths)} levels from {count} nodes "
                f"in a tree of {axes.shape[-1]} splits"
            )
        real = _real_clouds(mask, len(nodes))
        levels = [_cleared(nodes, real)]
        if self.leaf_width:
            leaf = DenseNorm(levels[0].width, self.leaf_width, name="leaf")
            levels = [leaf.on_rows(levels[0], real, train=train)]
        for depth, width in enumerate(self.widths):
            levels.append(_by_axis(self, depth, levels[-1].paired(), axes, real, width, 1, train))
        return levels


class KdSplit(nn.Module):
    """Goes down a kd-tree by one level for each of `widths`.

    A child is `relu(norm(kernel[axis, side] @ parent + bias[axis, side]))`, by its parent's split
    axis. It is then joined with its skip, which has passed a Dense, norm and ReLU of its own width.

    Attributes:
        widths: Of each level's features before that, from the highest down.
        num_axes: The tree's number of coordinates, or 1 for weights that all axes share.
    """

    widths: Sequence[int]
    num_axes: int = 3

    def __call__(
        self,
        nodes: Float[Array, "b n c"],
        axes: Int[Array, "b splits"],
        mask: Bool[Array, " b"] | None = None,
        *,
        skips: Sequence[Float[Array, "b _ _"]] = (),
        train: bool = False,
    ) -> Float[Array, "b children width"]:
        """Like `KdMerge`. There are no `skips`, or one for each level from the one given down."""
        return self.fused_output(nodes, axes, mask, skips, train=train).resolved()

    @nn.compact
    def fused_output(
        self,
        nodes: _Nodes,
        axes: Array,
        mask: Array | None,
        skips: Sequence[_Nodes],
        *,
        train: bool,
    ) -> Activations:
        """The same, for a further layer to read."""
        real = _real_clouds(mask, len(axes))
        x = _cleared(nodes, real)
        count, depth = x.rows[1], len(self.widths)
        if count & (count - 1) or count << depth > axes.shape[-1] + 1:
            raise ValueError(
                f"cannot go down {depth} levels from {count} nodes "
                f"in a tree of {axes.shape[-1]} splits"
            )
        if len(skips) not in (0, depth + 1):
            raise ValueError(f"{depth} levels take {depth + 1} skips or none, got {len(skips)}")

        def with_skip(x: Activations, level: int) -> Activations:
            if not skips:
                return x
            skip = _cleared(skips[level], real)
            layer = DenseNorm(skip.width, skip.width, name=f"skip_{level}")
            return Activations.of(x, layer.on_rows(skip, real, train=train))

        for level, width in enumerate(self.widths):
            x = _by_axis(self, level, with_skip(x, level), axes, real, width, 2, train)
        return with_skip(x, depth)


def _by_axis(
    owner: KdMerge | KdSplit,
    depth: int,
    parents: Activations,
    axes: Int[Array, "b splits"],
    real: Bool[Array, "b 1"],
    width: int,
    sides: int,
    train: bool,
) -> Activations:
    """One level's layer, on a row for each node that is split there."""
    count, shape = parents.rows[1], (owner.num_axes, sides * width)
    layer = DenseNorm(parents.width, width, owner.num_axes, sides, name=f"level_{depth}")
    biases = owner.param(f"biases_{depth}", nn.initializers.zeros, shape, jnp.float32)
    return layer.on_rows(parents, real, axes[:, count - 1 : 2 * count - 1], biases, train=train)


def _real_clouds(mask: Bool[Array, " b"] | None, batch: int) -> Bool[Array, "b 1"]:
    return jnp.ones((batch, 1), bool) if mask is None else jnp.asarray(mask)[:, None]


def _cleared(nodes: _Nodes, real: Bool[Array, "b 1"]) -> Activations:
    """A caller's filler may hold anything."""
    if isinstance(nodes, Activations):
        return nodes
    return Activations.of(zero_padding(nodes, real))
