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
    """Merges sibling nodes of a kd-tree into their parents, by one level for each of `widths`.

    A parent is `relu(norm(kernel[axis] @ [left, right] + bias[axis]))`, where `axis` is its split
    axis.

    Attributes:
        widths: The width of each level's features, from the lowest level up.
        num_axes: The tree's number of coordinates, or 1 for weights that all axes share.
        leaf_width: If given, Dense, batch norm and ReLU first embed each input node at this width.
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
        """Computes the features of the level that lies `len(widths)` above `nodes`.

        Args:
            nodes: The features of one level's nodes, from left to right.
            axes: The whole tree's split axes, as `pcnets.ops.build_kdtree` returns them.
            mask: Which clouds are real. The others may hold anything.
            train: Uses batch statistics, which needs mutable `batch_stats`.

        Returns:
            The features of that level's nodes, from left to right.

        Raises:
            ValueError: If `nodes` is not a level of the tree, or has too few levels above it.
        """
        return self.fused_levels(nodes, axes, mask, train=train)[-1].materialize()

    @nn.compact
    def fused_levels(
        self, nodes: Array, axes: Array, mask: Array | None = None, *, train: bool = False
    ) -> list[Activations]:
        """Returns every level from the input up, with its norm pending. For `KdHourglass`."""
        count = nodes.shape[1]
        if count & (count - 1) or not 2 <= 1 << len(self.widths) <= count <= axes.shape[-1] + 1:
            raise ValueError(
                f"cannot go up {len(self.widths)} levels from {count} nodes "
                f"in a tree of {axes.shape[-1]} splits"
            )
        real = _real_clouds(mask, len(nodes))
        levels = [_without_padding(nodes, real)]
        if self.leaf_width:
            leaf = DenseNorm(levels[0].width, self.leaf_width, name="leaf")
            levels = [leaf.on_rows(levels[0], real, train=train)]
        for depth, width in enumerate(self.widths):
            levels.append(
                _by_axis(self, depth, levels[-1].pair_rows(), axes, real, width, 1, train)
            )
        return levels


class KdSplit(nn.Module):
    """Splits the nodes of a kd-tree into their children, by one level for each of `widths`.

    A child is `relu(norm(kernel[axis, side] @ parent + bias[axis, side]))`, where `axis` is its
    parent's split axis. It is then concatenated with its skip connection, which has passed through
    a Dense, batch norm and ReLU that keep its width.

    Attributes:
        widths: The width of each level's features without the skip, from the highest level down.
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
        """Computes the features of the level that lies `len(widths)` below `nodes`.

        Args:
            nodes: The features of one level's nodes, from left to right.
            axes: The whole tree's split axes, as `pcnets.ops.build_kdtree` returns them.
            mask: Which clouds are real. The others may hold anything.
            skips: Features for the level of `nodes` and for each level below it, or none at all.
            train: Uses batch statistics, which needs mutable `batch_stats`.

        Returns:
            The features of that level's nodes, from left to right.

        Raises:
            ValueError: If `nodes` is not a level of the tree or has too few levels below it, or if
                the number of `skips` is wrong.
        """
        return self.fused_output(nodes, axes, mask, skips, train=train).materialize()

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
        """Returns the output of `__call__` with its norm pending. For `KdHourglass`."""
        real = _real_clouds(mask, len(axes))
        x = _without_padding(nodes, real)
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
            skip = _without_padding(skips[level], real)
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
    """Applies one level's layer to a row for each parent, with the weights of its split axis."""
    count, shape = parents.rows[1], (owner.num_axes, sides * width)
    layer = DenseNorm(parents.width, width, owner.num_axes, sides, name=f"level_{depth}")
    biases = owner.param(f"biases_{depth}", nn.initializers.zeros, shape, jnp.float32)
    return layer.on_rows(parents, real, axes[:, count - 1 : 2 * count - 1], biases, train=train)


def _real_clouds(mask: Bool[Array, " b"] | None, batch: int) -> Bool[Array, "b 1"]:
    return jnp.ones((batch, 1), bool) if mask is None else jnp.asarray(mask)[:, None]


def _without_padding(nodes: _Nodes, real: Bool[Array, "b 1"]) -> Activations:
    """Zeroes the clouds that are padding, since a caller may leave anything in them."""
    if isinstance(nodes, Activations):
        return nodes
    return Activations.of(zero_padding(nodes, real))
