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
    """A cloud as a full tree: each leaf's point, the noise added to it, and the split axes."""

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
        """Outside training all clouds get the same draws, so their place does not matter."""
        if depth > 15:  # `_even_ranks` would overflow.
            raise ValueError(f"a Kd-Net has at most 15 levels, got {depth}")
        key = None if gamma is None else key
        return _leaves(cloud, key, gamma or 0.0, repeat_noise, depth, alike=not train)

    def inputs(self, cloud: PointSet) -> Float[Array, "b leaves c"]:
        """Each leaf's coordinates, then its features."""
        points, features, _ = cloud.take(self.sources)
        points += self.noise
        return points if features is None else jnp.concatenate([points, features], axis=-1)


class KdEncoder(Encoder):
    """Fills or thins a cloud to a leaf for each slot of a kd-tree, and merges up to the root.

    Attributes:
        widths: The leaves' width, then each level's. The tree has a level for each of the latter.
        gamma: How strongly a random tree prefers the widest axis. None always takes the widest.
        leaf_features: Without them, every leaf is 1 and only the split axes tell of the shape.
        shared_weights: Gives each level one matrix for all axes.
        repeat_noise: How far a repeated point is moved along each axis, at most.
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


@functools.partial(jax.jit, static_argnames=("depth", "alike"))
def _leaves(
    cloud: PointSet,
    key: PRNGKeyArray | None,
    gamma: float,
    repeat_noise: float,
    depth: int,
    alike: bool,
) -> Leaves:
    def build(cloud: PointSet) -> Leaves:
        scatter = _scatter(1 << depth, cloud.points.shape[-1] + 1)
        ranks = _even_ranks(cloud.mask.sum(axis=1, keepdims=True), scatter[:, 0])
        sources = jnp.take_along_axis(
            sorting.by_coordinates(cloud.points, cloud.mask, cloud.features), ranks, axis=1
        )
        repeats = jnp.diff(ranks, prepend=-1) == 0
        noise = repeats[..., None] * repeat_noise * (2 * scatter[:, 1:] - 1)
        points = ops.gather(cloud.points, sources) + noise
        order, axes = kdtree.split_in_halves(points, key, gamma, alike=alike)
        return Leaves(jnp.take_along_axis(sources, order, axis=1), ops.gather(noise, order), axes)

    return with_automatic_axes(build, cloud)


def _even_ranks(
    count: Int[Array, "b 1"], offsets: Float[np.ndarray, " slots"]
) -> Int[Array, "b slots"]:
    """A rank from each of as many equal stretches as there are slots.

    With too few points, each is taken about equally often. With too many, `offsets` pick within a
    stretch, since a fixed stride could miss a whole layer of a grid.
    """
    slots = len(offsets)
    steps = jnp.arange(slots + 1)
    bounds = steps * (count // slots) + steps * (count % slots) // slots  # Safe from overflow.
    return bounds[:, :-1] + (offsets * jnp.diff(bounds)).astype(bounds.dtype)


def _scatter(count: int, columns: int) -> Float[np.ndarray, "count columns"]:
    """Evenly scattered fractions, from a formula so that no library's generator can change them."""
    return (np.arange(count)[:, None] * np.sqrt([2, 3, 5, 7][:columns]) % 1).astype(np.float32)
