"""The heart of Kd-Net: each pair of siblings merged by the weights of their parent's split axis."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops.cpu import merging as cpu
from pcnets.ops.dispatch import by_platform, differentiated_as
from pcnets.ops.mlp import Layer, Merge, Statistics
from pcnets.ops.sharding import with_automatic_axes

Merged = tuple[Float[Array, "b parents width"], list[Statistics]]


@jax.jit
def merge_levels(
    nodes: Float[Array, "b n c"],
    axes: Int[Array, "b splits"],
    weights: Float[Array, " b"],
    embedding: Layer | None,
    levels: Sequence[Merge],
) -> Merged:
    """Goes up a kd-tree.

    Args:
        nodes: The features of one level, from left to right.
        axes: The tree's split axes, in heap order.
        weights: How many times each cloud counts in batch statistics.
        embedding: A layer for each node on its own, before the first merge.
        levels: One for each step up.

    Returns:
        The features of the level reached, and the statistics that each layer used.
    """
    axes = jnp.clip(axes, 0, len(levels[0].biases) - 1)  # The kernels check no bounds.
    training = levels[0].layer.statistics is None
    fused = cpu.merge if training else differentiated_as(_merge, cpu.merge)
    return with_automatic_axes(
        functools.partial(by_platform, _merge, fused), nodes, axes, weights, embedding, levels
    )


def _merge(
    x: Float[Array, "b n c"],
    axes: Int[Array, "b splits"],
    weights: Float[Array, " b"],
    embedding: Layer | None,
    levels: Sequence[Merge],
) -> Merged:
    used = []

    def activate(layer: Layer, x: Array) -> Array:
        x, statistics = layer.activate(x, jnp.broadcast_to(weights[:, None], x.shape[:2]))
        used.append(statistics)
        return x

    if embedding is not None:
        x = activate(embedding, x @ embedding.kernel)
    for layer, biases in levels:
        batch, parents = len(x), x.shape[1] // 2
        pairs = x.reshape(batch, parents, 2 * x.shape[2])
        # Gathering a matrix for each node would move far more memory than applying them all.
        every_axis = jnp.einsum("bnc,acw->bnaw", pairs, layer.kernel) + biases
        is_own = axes[:, parents - 1 : 2 * parents - 1, None] == jnp.arange(len(biases))
        x = activate(layer, every_axis.sum(axis=2, where=is_own[..., None]))
    return x, used
