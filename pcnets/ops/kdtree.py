"""Balanced kd-trees, as Kd-Net uses them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from pcnets.ops import sizes, sorting
from pcnets.ops.byte_order import any_byte_order
from pcnets.ops.clouds import for_each_cloud, gather, prepare_points
from pcnets.ops.cpu.geometry import kdtree as cpu
from pcnets.ops.dispatch import by_platform
from pcnets.ops.hashing import hashed
from pcnets.ops.origins import centered, would_be_rounded

type Tree = tuple[Int[Array, "*batch n"], Int[Array, "*batch n-1"]]


@any_byte_order
def build_kdtree(
    points: Real[ArrayLike, "*batch n d"], *, key: PRNGKeyArray | None = None, gamma: float = 10.0
) -> Tree:
    """Builds a balanced kd-tree over each cloud, with one point in each leaf.

    A node is split at the median of its widest axis, the first among equals. With a `key`, axis `a`
    is drawn with a probability in proportion to `exp(gamma * extent[a] / sum(extent))`. Ties on the
    axis are broken by the other coordinates, so the order of the points does not matter.

    Args:
        points: Clouds whose size is a power of two. Points that are not finite count as zeros.
        key: Randomises the split axes, differently for each cloud.
        gamma: With a `key`, zero draws all axes equally often, and large values favour the widest.

    Returns:
        `(order, axes)`: the points' indices from the first leaf to the last, and the split axes in
        heap order, which is the root and then each level from left to right.

    Raises:
        ValueError: If the number of points is not a power of two.
    """
    if would_be_rounded(points):  # These zeros must move with the other points.
        points = np.where(np.isfinite(points).all(axis=-1, keepdims=True), points, 0)
    (points,) = centered(points, None)
    sizes.make_room(_build_kdtree, points)
    return _build_kdtree(points, key, gamma)


@jax.jit
def _build_kdtree(points: ArrayLike, key: PRNGKeyArray | None, gamma: float) -> Tree:
    points, mask = prepare_points(points, None)

    def build(points: Array, mask: Array) -> Tree:
        by_coordinates = sorting.by_coordinates(points, mask, None)
        order, axes = split_in_halves(
            gather(points, by_coordinates), key, gamma, shared_draws=False
        )
        return jnp.take_along_axis(by_coordinates, order, axis=1), axes

    return for_each_cloud(build, points.shape[:-2], points, mask)


def split_in_halves(
    points: Float[Array, "b n d"], key: PRNGKeyArray | None, gamma: float, *, shared_draws: bool
) -> Tree:
    """Builds the tree of `build_kdtree`, but breaks ties by index.

    With `shared_draws`, all clouds of the batch use the same random numbers.
    """
    batch, count, axes = points.shape
    if count & (count - 1):
        raise ValueError(f"a kd-tree needs a power of two of points, got {count}")
    # Adding Gumbel noise to logits and taking the largest is a draw from their softmax.
    if key is None:
        noise, gamma = jnp.zeros((1, count - 1, axes), points.dtype), 1.0
    else:
        seeds = jax.random.bits(key, (1 if shared_draws else batch, 1), jnp.uint32)
        bits = hashed(seeds, (count - 1) * axes).reshape(len(seeds), count - 1, axes)
        noise = -jnp.log(-jnp.log(((bits >> 9).astype(points.dtype) + 0.5) / (1 << 23)))
    arguments = jax.lax.stop_gradient((points, noise, jnp.minimum(gamma, 1e6).astype(points.dtype)))
    return by_platform(_split_in_halves, cpu.split_in_halves, *arguments)


def _split_in_halves(
    points: Float[Array, "b n d"], noise: Float[Array, "#b n-1 d"], gamma: Float[Array, ""]
) -> Tree:
    """Builds the tree in plain JAX, with one sort for each level."""
    batch, count, _ = points.shape
    order = jnp.broadcast_to(jnp.arange(count, dtype=jnp.int32), (batch, count))
    chosen = [jnp.zeros((batch, 0), jnp.int32)]
    for level in range(count.bit_length() - 1):
        nodes = 1 << level
        order = order.reshape(batch, nodes, count // nodes)
        members = gather(points, order)
        extents = jnp.ptp(members, axis=2)
        draws = noise[:, nodes - 1 : 2 * nodes - 1] * extents.sum(axis=-1, keepdims=True)
        chosen.append(jnp.argmax(gamma * extents + draws, axis=-1).astype(jnp.int32))
        along = jnp.take_along_axis(members, chosen[-1][..., None, None], axis=-1)[..., 0]
        _, order = jax.lax.sort((along, order), num_keys=2)
    return order.reshape(batch, count), jnp.concatenate(chosen, axis=1)
