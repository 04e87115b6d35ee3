"""Interpolation of features by inverse squared distance."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from pcnets.ops.byte_order import any_byte_order
from pcnets.ops.clouds import check_rows, for_each_cloud, gather, prepare_points
from pcnets.ops.cpu.geometry import weighted_sum as cpu
from pcnets.ops.dispatch import by_platform, differentiated_as
from pcnets.ops.neighbors import Neighbors, nearest_neighbors
from pcnets.ops.origins import centered
from pcnets.ops.sizes import in_few_sizes, rows_of

_TINY = 1e-18  # Avoids division by zero. Its own square is still a normal float32.


@any_byte_order
def interpolate(
    points: Real[ArrayLike, "*batch n d"],
    features: Real[ArrayLike, "*batch n c"],
    queries: Real[ArrayLike, "*batch m d"],
    *,
    k: int = 3,
    mask: Bool[ArrayLike, "*batch n"] | None = None,
) -> Float[Array, "*batch m c"]:
    """Interpolates features at each query from its `k` nearest points, weighted by 1 / distance².

    Args:
        points: The clouds whose features are known.
        features: A row for each of those points.
        queries: Where to interpolate.
        k: How many neighbors to average. It must be static under `jit`.
        mask: Which of `points` are real. By default, all that are finite.

    Returns:
        A row of features for each query. A query on top of a point gets that point's features, and
        one whose cloud has no real point gets zeros.

    Raises:
        ValueError: If `k` is less than 1, or the shapes do not agree.
    """
    points, queries = centered(points, mask, queries)
    return _interpolate(points, features, queries, k, mask)


@in_few_sizes(rows_of("queries"), ("points", "features", "mask"), ("queries",))
@functools.partial(jax.jit, static_argnames="k")
def _interpolate(
    points: ArrayLike, features: ArrayLike, queries: ArrayLike, k: int, mask: ArrayLike | None
) -> Float[Array, "*batch m c"]:
    neighbors = nearest_neighbors(points, queries, k=k, mask=mask)
    points, mask = prepare_points(points, mask)
    check_rows(features, mask)
    features = jnp.where(mask[..., None], jnp.asarray(features), jnp.zeros((), points.dtype))
    weights = inverse_square_weights(points, prepare_points(queries, None)[0], neighbors)
    return for_each_cloud(weighted_sum, points.shape[:-2], features, neighbors[0], weights)


def inverse_square_weights(
    points: Float[Array, "*batch n d"], queries: Float[Array, "*batch m d"], neighbors: Neighbors
) -> Float[Array, "*batch m k"]:
    """Returns each neighbor's weight. A query's weights sum to 1, or to 0 if it has no neighbor."""
    indices, valid = neighbors
    distances = jnp.square(gather(points, indices) - queries[..., None, :]).sum(axis=-1) + _TINY
    # Dividing by the nearest distance cancels out, and prevents overflow in any unit of length.
    shares = valid / (distances / jax.lax.stop_gradient(distances[..., :1])).clip(max=1 / _TINY)
    return shares / jnp.where(valid[..., :1], shares.sum(axis=-1, keepdims=True), 1)


@functools.partial(jax.jit, static_argnames="train")
def weighted_sum(
    features: Float[Array, "b n c"],
    indices: Int[Array, "b m k"],
    weights: Float[Array, "b m k"],
    *,
    train: bool = False,
) -> Float[Array, "b m c"]:
    """Returns, for each row of `indices`, the weighted sum of those rows of `features`.

    With `train` the gradient is faster on a CPU, but there is no other derivative.
    """
    indices = jnp.clip(indices, 0, features.shape[1] - 1).astype(jnp.int32)
    fused = cpu.weighted_sum if train else differentiated_as(_weighted_sum, cpu.weighted_sum)
    return for_each_cloud(
        functools.partial(by_platform, _weighted_sum, fused),
        indices.shape[:1],
        features,
        indices,
        weights,
    )


def _weighted_sum(features: Array, indices: Array, weights: Array) -> Array:
    return jnp.sum(gather(features, indices) * weights[..., None], axis=2)
