"""The core of set abstraction: a shared MLP over each group of points, then max pooling."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops.clouds import gather
from pcnets.ops.cpu.mlp import pooling as cpu
from pcnets.ops.dispatch import by_platform, differentiated_as
from pcnets.ops.fused.dense import Activations, dense, maximum
from pcnets.ops.fused.maxima import slot_maximum
from pcnets.ops.fused.mlp import Layer, Statistics, batch_statistics
from pcnets.ops.precision import to_compute_dtype
from pcnets.ops.sharding import with_automatic_axes

type Pooled = tuple[Float[Array, "b m width"], list[Statistics]]


@jax.jit
def pool_groups(
    points: Float[Array, "b n d"],
    features: Float[Array, "b n c"] | None,
    centers: Float[Array, "b m d"],
    indices: Int[Array, "b m k"] | None,
    weights: Float[Array, "b m k"],
    layers: Sequence[Layer],
) -> Pooled:
    """Applies an MLP to each neighbor's `[point - center, features]`, and max-pools each group.

    Args:
        points: The clouds, which must be finite even in their padding.
        features: Their features, also finite.
        centers: The groups' centers, also finite.
        indices: Each group's points, or None for a single group of all points.
        weights: How many times each slot counts in batch statistics. At zero it is left out.
        layers: The MLP.

    Returns:
        Each group's maximum, or zeros if it is empty, and the statistics that each layer used.
    """
    return with_automatic_axes(_pool_groups, points, features, centers, indices, weights, layers)


def _pool_groups(
    points: Array,
    features: Array | None,
    centers: Array,
    indices: Array | None,
    weights: Array,
    layers: Sequence[Layer],
) -> Pooled:
    # The fused form sums a Gram matrix for each cloud, which pays off only with many rows.
    is_small = weights.shape[1] * weights.shape[2] < len(layers[-1].kernel)
    if indices is None and is_small:
        return _pool_all(Activations.of(points - centers, features), weights[:, 0], layers)

    # Measuring from a center keeps the difference of two products precise far from the origin.
    origin = jax.lax.stop_gradient(centers[:, :1])
    features = points[..., :0] if features is None else features
    if indices is not None:
        indices = jnp.clip(indices, 0, points.shape[1] - 1)  # The kernels check no bounds.
    arguments = points - origin, features, centers - origin, indices, weights, layers
    if is_small:
        return _pool(*arguments)
    training = any(layer.statistics is None for layer in layers)
    return by_platform(
        _pool, cpu.pool if training else differentiated_as(_pool, cpu.pool), *arguments
    )


def _pool_all(x: Activations, weights: Float[Array, "b n"], layers: Sequence[Layer]) -> Pooled:
    """Pools one group of all rows, through ordinary dense layers."""
    used = []
    for layer in layers:
        x, statistics = dense(x, layer, weights > 0)
        used.append(statistics)
    return maximum(x, weights), used


def _pool(
    points: Float[Array, "b n d"],
    features: Float[Array, "b n c"],
    centers: Float[Array, "b m d"],
    indices: Int[Array, "b m k"] | None,
    weights: Float[Array, "b m k"],
    layers: Sequence[Layer],
) -> Pooled:
    """The plain JAX form of `pool_groups`."""
    # The first layer is linear, so it is applied once for each point, not once for each slot.
    for_offsets, for_features = jnp.split(layers[0].kernel, [points.shape[-1]])
    per_point = jnp.matmul(points, for_offsets, precision="highest")
    per_point += to_compute_dtype(features) @ to_compute_dtype(for_features)
    per_center = jnp.matmul(centers, for_offsets, precision="highest")
    grouped = per_point[:, None] if indices is None else gather(per_point, indices)
    products, used = grouped - per_center[:, :, None], []
    for layer, following in itertools.pairwise(layers):
        x, statistics = layer.activate(products, weights)
        products = (to_compute_dtype(x) @ to_compute_dtype(following.kernel)).astype(points.dtype)
        used.append(statistics)

    # The last norm and ReLU keep or reverse the order, so only each group's extreme needs them.
    statistics = layers[-1].statistics or batch_statistics(products, weights)
    gain, shift = layers[-1].affine(statistics)
    sign = jnp.where(layers[-1].scale < 0, -1, 1).astype(products.dtype)
    maxima = slot_maximum(products * sign, weights > 0)
    pooled = jax.nn.relu(maxima * (gain * sign) + shift)
    return jnp.where((weights > 0).any(axis=2, keepdims=True), pooled, 0), [*used, statistics]
