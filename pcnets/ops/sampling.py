"""Farthest point sampling, and the order of a cloud's points that follows from it."""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from pcnets.ops import sorting
from pcnets.ops.byte_order import any_byte_order
from pcnets.ops.clouds import (
    check_points,
    check_rows,
    for_each_cloud,
    gather,
    is_concrete,
    prepare_points,
)
from pcnets.ops.cpu.geometry import sampling as cpu
from pcnets.ops.cpu.geometry.priorities import MASKED, TAKEN
from pcnets.ops.dispatch import by_platform
from pcnets.ops.gpu import sampling as gpu
from pcnets.ops.origins import centered
from pcnets.ops.sizes import Arguments, in_few_sizes

_UNROLL = 32  # On a GPU a loop costs three launches of its own for each trip.
# Up to this many points, XLA makes one GPU kernel of several steps that have only plain reductions.
# An argmax or a gather would end it, and more steps take long to compile.
_LARGEST_FUSED, _FUSED_STEPS = 3072, 4


@any_byte_order
def farthest_point_sample(
    points: Real[ArrayLike, "*batch n d"],
    num_samples: int,
    *,
    mask: Bool[ArrayLike, "*batch n"] | None = None,
    start: Int[ArrayLike, "*#batch"] | None = None,
    key: PRNGKeyArray | None = None,
) -> Int[Array, "*batch num_samples"]:
    """Picks distinct points, each the farthest from those picked before it.

    Ties go to the lowest index, and masked points come only after every real one.

    Args:
        points: The clouds.
        num_samples: How many to pick, at most `n`. It must be static under `jit`.
        mask: Which points are real. By default, all that are finite.
        start: The first index, for all clouds or for each. It is ignored where it is masked.
        key: Without `start`, each cloud starts at a random real point. With neither, it starts at
            the point farthest from the center of its bounding box.

    Returns:
        Indices into `points`, in the order in which they were picked.

    Raises:
        ValueError: If `num_samples` or `start` is out of range, or the shapes do not agree.
    """
    (points,) = centered(points, mask)
    _check_num_samples(num_samples, points)
    if start is not None and is_concrete(start):
        start, count = np.asarray(start), np.shape(points)[-2]
        if not np.all((start >= 0) & (start < count)):
            raise ValueError(f"start must index one of the {count} points, got {start}")
    return _farthest_point_sample(points, num_samples, mask, start, key)


def _own_samples(samples: np.ndarray, given: Arguments) -> np.ndarray:
    return samples[..., : given["num_samples"]]


@in_few_sizes(_own_samples, ("points", "mask"), ("num_samples",))
@functools.partial(jax.jit, static_argnames="num_samples")
def _farthest_point_sample(
    points: ArrayLike,
    num_samples: int,
    mask: ArrayLike | None,
    start: ArrayLike | None,
    key: PRNGKeyArray | None,
) -> Int[Array, "*batch num_samples"]:
    points, mask = prepare_points(points, mask)
    batch = points.shape[:-2]
    first = _outermost(points, mask)
    if start is not None:
        requested = mask & (jnp.arange(mask.shape[-1]) == jnp.broadcast_to(start, batch)[..., None])
        first = jnp.where(requested.any(axis=-1), requested.argmax(axis=-1), first)
    elif key is not None:
        first = _real_point_at(jax.random.uniform(key, batch), mask)
    return for_each_cloud(functools.partial(_sample, num_samples), batch, points, mask, first)[0]


@any_byte_order
def canonical_order(
    points: Real[ArrayLike, "*batch n d"],
    num_samples: int,
    *,
    mask: Bool[ArrayLike, "*batch n"] | None = None,
    key: PRNGKeyArray | None = None,
    features: Real[ArrayLike, "*batch n c"] | None = None,
) -> Int[Array, "*batch n"]:
    """Puts each cloud in an order that depends on its geometry, and not on the order given.

    First come `num_samples` farthest point samples, then the other points by decreasing distance to
    them, then the masked points. So every prefix is spread over the whole cloud.

    Args:
        points: The clouds.
        num_samples: How many to sample, at most `n`. It must be static under `jit`.
        mask: Which points are real. By default, all that are finite.
        key: Makes the first sample random. A cloud's order is the same wherever it is in a batch.
        features: A row for each point, which breaks ties between coincident points.

    Returns:
        A permutation of each cloud's indices, to pass to `gather`.

    Raises:
        ValueError: If `num_samples` is out of range, or the shapes do not agree.
    """
    (points,) = centered(points, mask)
    _check_num_samples(num_samples, points)
    return _canonical_order(points, num_samples, mask, key, features)


def _own_points(order: np.ndarray, given: Arguments) -> np.ndarray:
    """Leaves out added padding, which is sorted in among the caller's."""
    shape = np.shape(given["points"])[:-1]
    return order[order < shape[-1]].reshape(shape)


@in_few_sizes(_own_points, ("points", "mask", "features"))
@functools.partial(jax.jit, static_argnames="num_samples")
def _canonical_order(
    points: ArrayLike,
    num_samples: int,
    mask: ArrayLike | None,
    key: PRNGKeyArray | None,
    features: ArrayLike | None,
) -> Int[Array, "*batch n"]:
    def order(points: Array, mask: Array, features: Array | None) -> Int[Array, "b n"]:
        by_coordinates = sorting.by_coordinates(points, mask, features)
        points = gather(points, by_coordinates)
        mask = jnp.take_along_axis(mask, by_coordinates, axis=1)

        if key is None:
            first = _outermost(points, mask)
        else:
            first = _real_point_at(jax.random.uniform(key), mask)
        samples, priorities = _sample(num_samples, points, mask, first)
        rest = sorting.order_by(
            sorting.ascending_keys(-priorities[..., None])
        )  # Samples sort last.
        ranked = jnp.concatenate([samples, rest[:, : rest.shape[1] - num_samples]], axis=1)
        return jnp.take_along_axis(by_coordinates, ranked, axis=1)

    points, mask = prepare_points(points, mask)
    if features is not None:
        check_rows(features, mask)
    return for_each_cloud(order, points.shape[:-2], points, mask, features)


def _check_num_samples(num_samples: int, points: ArrayLike) -> None:
    check_points(points)
    count = np.shape(points)[-2]
    if not 1 <= num_samples <= count:
        raise ValueError(f"cannot sample {num_samples} of {count} points")


def _outermost(points: Float[Array, "*b n d"], mask: Bool[Array, "*b n"]) -> Int[Array, "*b"]:
    """Returns the index of the real point farthest from the center of the bounding box."""
    real = mask[..., None]
    low = points.min(axis=-2, where=real, initial=jnp.inf, keepdims=True)
    high = points.max(axis=-2, where=real, initial=-jnp.inf, keepdims=True)
    distances = jnp.square(points - (low + high) / 2).sum(axis=-1)
    return jnp.where(mask, distances, -1).argmax(axis=-1)


def _real_point_at(fraction: Float[Array, "*#b"], mask: Bool[Array, "*b n"]) -> Int[Array, "*b"]:
    """Returns the index of the real point that lies `fraction` of the way through the real ones."""
    seen = mask.cumsum(axis=-1)
    return (seen > fraction[..., None] * seen[..., -1:]).argmax(axis=-1)


def _sample(
    num_samples: int,
    points: Float[Array, "b n d"],
    mask: Bool[Array, "b n"],
    first: Int[Array, " b"],
) -> tuple[Int[Array, "b m"], Float[Array, "b n"]]:
    """Runs `_sample_farthest` on each cloud, or a kernel."""
    priorities = jnp.where(mask, jnp.inf, MASKED).astype(points.dtype)
    return by_platform(
        jax.vmap(functools.partial(_sample_farthest, num_samples=num_samples)),
        functools.partial(cpu.sample_farthest, num_samples=num_samples),
        jax.lax.stop_gradient(points),
        priorities,
        first.astype(jnp.int32),
        gpu=functools.partial(gpu.sample_farthest, num_samples=num_samples)
        if gpu.fits(points)
        else None,
    )


def _sample_farthest(
    points: Float[Array, "n d"],
    priorities: Float[Array, " n"],
    start: Int[Array, ""],
    *,
    num_samples: int,
) -> tuple[Int[Array, " m"], Float[Array, " n"]]:
    """Returns the samples, and each point's priority: its squared distance to the nearest one."""
    count, coordinates = len(points), tuple(points.T)
    places, is_small = jnp.arange(count, dtype=jnp.int32), count <= _LARGEST_FUSED
    # A sample's priority records its turn, so that a step has no other output.
    stamps = (TAKEN + np.arange(1 - num_samples, 1)).astype(priorities.dtype)

    def take(priorities: Array, stamp: Array) -> tuple[Array, None]:
        if is_small:
            farthest = jnp.where(priorities == priorities.max(), places, count).min()
            chosen = jnp.where(stamp == stamps[0], start, farthest)
            center = [jnp.where(places == chosen, x, -jnp.inf).max() for x in coordinates]
        else:
            chosen = jnp.where(stamp == stamps[0], start, priorities.argmax().astype(jnp.int32))
            center = [x[chosen] for x in coordinates]
        # As `squared_distances`, but with an array for each axis, which those kernels need.
        squares = (jnp.square(x - own) for x, own in zip(coordinates, center, strict=True))
        distances = functools.reduce(operator.add, squares)
        return jnp.where(places == chosen, stamp, jnp.minimum(priorities, distances)), None

    unroll = _FUSED_STEPS if is_small else _UNROLL
    priorities, _ = jax.lax.scan(take, priorities, jnp.asarray(stamps), unroll=unroll)
    return jax.lax.top_k(-priorities, num_samples)[1], jnp.maximum(priorities, TAKEN)
