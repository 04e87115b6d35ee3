"""Kd-Net (Klokov and Lempitsky, arXiv 1704.01222)."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from pcnets import ops
from pcnets.layers import KdMerge, PointSet
from pcnets.models.classifier import Encoder
from pcnets.ops import kdtree, sorting
from pcnets.ops.sharding import with_automatic_axes

# The leaves' width, then each level's up to the root.
WIDTHS = {
    "kdnet": (16, 32, 32, 64, 64, 128, 128, 256, 256, 512, 128),
    "kdnet15": (8, 16, 16, 32, 32, 64, 64, 128, 128, 256, 256, 512, 512, 1024, 1024, 128),
}


class Leaves(NamedTuple):
    """The kd-tree of each cloud, after the cloud is resampled to one point for each leaf.

    Attributes:
        sources: The index of each leaf's point.
        noise: The jitter added to each leaf, which is zero unless its point is a repeat.
        axes: The split axes in heap order.
    """

    sources: Int[Array, "b leaves"]
    noise: Float[Array, "b leaves d"]
    axes: Int[Array, "b leaves-1"]

    @staticmethod
    def of(
        cloud: PointSet,
        depth: int,
        key: PRNGKeyArray | None,
        gamma: float | None,
        repeat_noise: float,
        train: bool,
    ) -> Leaves:
        """Resamples each cloud to `2**depth` points, and builds its tree.

        Outside training all clouds get the same random draws, so that a result does not depend on
        the cloud's place in the batch.
        """
        if depth > 15:  # `_even_ranks` would overflow int32.
            raise ValueError(f"a Kd-Net has at most 15 levels, got {depth}")
        key = None if gamma is None else key
        return _leaves(cloud, key, gamma or 0.0, repeat_noise, depth, shared_draws=not train)

    def inputs(self, cloud: PointSet) -> Float[Array, "b leaves c"]:
        """Returns each leaf's coordinates, followed by its features."""
        points, features, _ = cloud.take(self.sources)
        points += self.noise
        return points if features is None else jnp.concatenate([points, features], axis=-1)


class KdEncoder(Encoder):
    """Kd-Net's encoder, which builds a kd-tree and merges features from its leaves to its root.

    A cloud with fewer points than the tree has leaves repeats some, and a larger one is subsampled.

    Attributes:
        widths: The leaves' width, then each level's. The tree's depth is `len(widths) - 1`, and at
            most 15.
        gamma: How strongly a random tree prefers the widest axis. None always takes the widest.
        leaf_features: If false, every leaf is 1 and only the split axes describe the shape.
        shared_weights: Gives each level one matrix for all axes.
        repeat_noise: The most that a repeated point is moved along each axis.
    """

    widths: Sequence[int]
    gamma: float | None = 10.0
    leaf_features: bool = True
    shared_weights: bool = False
    repeat_noise: float = 0.01

    @nn.nowrap
    def geometry(self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool) -> Leaves:
        return Leaves.of(cloud, len(self.widths) - 1, key, self.gamma, self.repeat_noise, train)

    @nn.compact
    def __call__(self, cloud: PointSet, geometry: Leaves, *, train: bool) -> Float[Array, "b c"]:
        x = geometry.inputs(cloud)
        merge = KdMerge(
            self.widths[1:],
            num_axes=1 if self.shared_weights else cloud.points.shape[-1],
            leaf_width=self.widths[0] if self.leaf_features else None,
            name="merge",
        )
        x = x if self.leaf_features else jnp.ones_like(x[..., :1])
        return merge(x, geometry.axes, cloud.mask.any(axis=1), train=train)[:, 0]


@functools.partial(jax.jit, static_argnames=("depth", "shared_draws"))
def _leaves(
    cloud: PointSet,
    key: PRNGKeyArray | None,
    gamma: float,
    repeat_noise: float,
    depth: int,
    shared_draws: bool,
) -> Leaves:
    def build(cloud: PointSet) -> Leaves:
        fractions = _low_discrepancy(1 << depth, cloud.points.shape[-1] + 1)
        ranks = _even_ranks(cloud.mask.sum(axis=1, keepdims=True), fractions[:, 0])
        sources = jnp.take_along_axis(
            sorting.by_coordinates(cloud.points, cloud.mask, cloud.features), ranks, axis=1
        )
        repeats = jnp.diff(ranks, prepend=-1) == 0
        noise = repeats[..., None] * repeat_noise * (2 * fractions[:, 1:] - 1)
        points = ops.gather(cloud.points, sources) + noise
        order, axes = kdtree.split_in_halves(points, key, gamma, shared_draws=shared_draws)
        return Leaves(jnp.take_along_axis(sources, order, axis=1), ops.gather(noise, order), axes)

    return with_automatic_axes(build, cloud)


def _even_ranks(
    count: Int[Array, "b 1"], offsets: Float[np.ndarray, " slots"]
) -> Int[Array, "b slots"]:
    """Divides `count` ranks into one equal interval for each slot, and picks a rank from each.

    With too few points, each is taken about equally often. With too many, `offsets` pick within an
    interval, since a fixed stride could miss a whole layer of a grid.
    """
    slots = len(offsets)
    steps = jnp.arange(slots + 1)
    bounds = steps * (count // slots) + steps * (count % slots) // slots  # Safe from overflow.
    return bounds[:, :-1] + (offsets * jnp.diff(bounds)).astype(bounds.dtype)


def _low_discrepancy(count: int, columns: int) -> Float[np.ndarray, "count columns"]:
    """Returns evenly spread fractions, by a formula so that no library update can change them."""
    return (np.arange(count)[:, None] * np.sqrt([2, 3, 5, 7][:columns]) % 1).astype(np.float32)
