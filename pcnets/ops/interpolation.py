"""Features between points, by inverse squared distance."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from pcnets.ops.clouds import check_rows, checked, for_each_cloud, gather
from pcnets.ops.cpu.geometry import blending as cpu
from pcnets.ops.dispatch import by_platform, differentiated_as
from pcnets.ops.neighbors import Neighbors, nearest_neighbors

_TINY = 1e-18  # A squared distance that counts as none. Its own square is still a normal float32.


@functools.partial(jax.jit, static_argnames="k")
def interpolate(
    points: Real[ArrayLike, "*batch n d"],
    features: Real[ArrayLike, "*batch n c"],
    queries: Real[ArrayLike, "*batch m d"],
    *,
    k: int = 3,
    mask: Bool[ArrayLike, "*batch n"] | None = None,
) -> Float[Array, "*batch m c"]:
    """The mean of the features of each query's `k` nearest points, weighted by 1 / distance².

    A query on top of a point gets that point's features, and one without any real point gets zeros.
    """
    neighbors = nearest_neighbors(points, queries, k=k, mask=mask)
    points, mask = checked(points, mask)
    check_rows(features, mask)
    features = jnp.where(mask[..., None], jnp.asarray(features), jnp.zeros((), points.dtype))
    weights = inverse_square_weights(points, checked(queries, None)[0], neighbors)
    return for_each_cloud(blend, points.shape[:-2], features, neighbors[0], weights)


def inverse_square_weights(
    points: Float[Array, "*batch n d"], queries: Float[Array, "*batch m d"], neighbors: Neighbors
) -> Float[Array, "*batch m k"]:
    """They add up to 1, or to 0 where no neighbor is valid."""
    indices, valid = neighbors
    distances = jnp.square(gather(points, indices) - queries[..., None, :]).sum(axis=-1) + _TINY
    # In proportion to the nearest, which cancels out, so that nothing overflows in any unit.
    shares = valid / (distances / jax.lax.stop_gradient(distances[..., :1])).clip(max=1 / _TINY)
    return shares / jnp.where(valid[..., :1], shares.sum(axis=-1, keepdims=True), 1)


@functools.partial(jax.jit, static_argnames="train")
def blend(
    features: Float[Array, "b n c"],
    indices: Int[Array, "b m k"],
    weights: Float[Array, "b m k"],
    *,
    train: bool = False,
) -> Float[Array, "b m c"]:
    """Weighted sums of rows. With `train` it has a faster gradient, and no other derivative."""
    indices = jnp.clip(indices, 0, features.shape[1] - 1).astype(jnp.int32)
    fused = cpu.blend if train else differentiated_as(_blend, cpu.blend)
    return for_each_cloud(
        functools.partial(by_platform, _blend, fused), indices.shape[:1], features, indices, weights
    )


def _blend(features: Array, indices: Array, weights: Array) -> Array:
    return jnp.sum(gather(features, indices) * weights[..., None], axis=2)
