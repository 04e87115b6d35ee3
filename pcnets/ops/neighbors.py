"""Ball query and nearest neighbors."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from pcnets import parallel
from pcnets.ops.byte_order import any_byte_order
from pcnets.ops.clouds import for_each_cloud, is_concrete, pad_to, prepare_points, squared_distances
from pcnets.ops.cpu.geometry import neighbors as cpu
from pcnets.ops.dispatch import by_platform
from pcnets.ops.origins import centered
from pcnets.ops.sizes import in_few_sizes, rows_of

type Neighbors = tuple[Int[Array, "*batch m k"], Bool[Array, "*batch m k"]]
# One center's slots, of which only the first `count` mean anything.
type Hits = tuple[Int[Array, " k"], Int[Array, ""]]

# The plain form measures from a block of centers at a time, to bound its memory. A distance takes
# up to 16 bytes while it is sorted, so a block takes up to an eighth of an accelerator's memory.
_BYTES_FOR_A_DISTANCE = 128
_DISTANCES_ON_A_CPU, _MOST_DISTANCES = 1 << 26, 1 << 30  # Beyond, indices would need 64 bits.
_FEW_NEIGHBORS = 4  # Up to here a pass for each is quicker than `top_k`, which may sort.


@any_byte_order
def ball_query(
    points: Real[ArrayLike, "*batch n d"],
    centers: Real[ArrayLike, "*batch m d"],
    *,
    radius: float,
    k: int,
    min_radius: float = 0.0,
    mask: Bool[ArrayLike, "*batch n"] | None = None,
) -> Neighbors:
    """Finds the first `k` points, in the order given, in the ball or shell around each center.

    A point at distance `d` is inside if `min_radius <= d < radius`, or if `d == 0`.

    Args:
        points: The clouds to search.
        centers: The centers of the balls. One that is not finite has no neighbors.
        radius: The radius of the ball.
        k: The most neighbors to find, which may exceed `n`. It must be static under `jit`.
        min_radius: The inner radius, which makes the ball a shell.
        mask: Which of `points` are real. By default, all that are finite.

    Returns:
        `(indices, valid)`: indices into `points`, and which slots hold a neighbor. The other slots
        repeat the first neighbor, or hold 0 in an empty ball, so gathering them is always safe.

    Raises:
        ValueError: Unless `0 <= min_radius < radius`, `k` is at least 1, and the shapes agree.
    """
    if jnp.ndim(radius) or jnp.ndim(min_radius):
        raise ValueError("a radius is one number; use jax.vmap for one that differs by cloud")
    if (
        is_concrete(radius)
        and is_concrete(min_radius)
        and not 0 <= float(min_radius) < float(radius)
    ):
        raise ValueError(f"need 0 <= min_radius < radius, got {min_radius} and {radius}")
    points, centers = centered(points, mask, centers)
    return _search(
        _first_in_shell, cpu.first_in_shell, k, points, mask, centers, min_radius, radius
    )


@any_byte_order
def nearest_neighbors(
    points: Real[ArrayLike, "*batch n d"],
    queries: Real[ArrayLike, "*batch m d"],
    *,
    k: int,
    mask: Bool[ArrayLike, "*batch n"] | None = None,
) -> Neighbors:
    """Finds the `k` points nearest to each query, nearest first. Ties go to the lowest index.

    Args:
        points: The clouds to search.
        queries: The positions whose neighbors to find. One that is not finite has none.
        k: How many neighbors to find, which may exceed `n`. It must be static under `jit`.
        mask: Which of `points` are real. By default, all that are finite.

    Returns:
        `(indices, valid)`: indices into `points`, and which slots hold a neighbor. With fewer than
        `k` real points, the other slots repeat the nearest, or hold 0 if there is none.

    Raises:
        ValueError: If `k` is less than 1, or the shapes do not agree.
    """
    points, queries = centered(points, mask, queries)
    return _search(_nearest, cpu.search_tree, k, points, mask, queries)


@in_few_sizes(rows_of("centers"), ("points", "mask"), ("centers",))
@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _search(
    select: Callable[..., Hits],
    kernel: Callable[..., tuple[Array, Array]],
    k: int,
    points: ArrayLike,
    mask: ArrayLike | None,
    centers: ArrayLike,
    *radii: float,
) -> Neighbors:
    """Runs a neighbor search, by `select` on each center's distances or by the CPU `kernel`."""
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}")
    points, mask = prepare_points(points, mask)
    centers, real_centers = prepare_points(centers, None, "centers")
    batch = points.shape[:-2]
    if centers.shape[:-2] != batch or centers.shape[-1] != points.shape[-1]:
        raise ValueError(
            f"points and centers must share their batch axes and their number of coordinates, "
            f"got {points.shape} and {centers.shape}"
        )
    squared_radii = [jnp.square(jnp.asarray(radius, points.dtype)) for radius in radii]

    def search_cloud(points: Array, mask: Array, centers: Array) -> Hits:
        def search_center(center: Array) -> Hits:
            distances = jnp.where(mask, squared_distances(points, center), jnp.inf)
            return select(distances, *squared_radii, k=k)

        block = _block_size(batch, len(points), len(centers))
        whole_blocks = pad_to(centers, 0, len(centers) + -len(centers) % block)
        indices, counts = jax.lax.map(search_center, whole_blocks, batch_size=block)
        return indices[: len(centers)], counts[: len(centers)]

    search = functools.partial(
        by_platform, jax.vmap(search_cloud), lambda *arrays: kernel(*arrays, *squared_radii, k=k)
    )
    indices, counts = for_each_cloud(search, batch, *jax.lax.stop_gradient((points, mask, centers)))
    valid = (jnp.arange(k) < counts[..., None]) & real_centers[..., None]
    return jnp.where(valid, indices, jnp.where(valid[..., :1], indices[..., :1], 0)), valid


def _block_size(batch: tuple[int, ...], points: int, centers: int) -> int:
    """Returns how many of each cloud's centers to search at once, for equal and few trips."""
    memory = parallel.device_memory()
    room = min(memory // _BYTES_FOR_A_DISTANCE, _MOST_DISTANCES) if memory else _DISTANCES_ON_A_CPU
    # An export may leave the batch's size open.
    clouds = math.prod(size or 1 for size in batch if not jax.export.is_symbolic_dim(size))
    trips = -(-centers // max(room // (clouds * points), 1))
    return -(-centers // trips)


def _first_in_shell(distances: Float[Array, " n"], inner: Array, outer: Array, *, k: int) -> Hits:
    """Finds the first `k` hits without sorting, by counting them in words of 32 bits."""
    inside = (distances >= inner) & (distances < outer) | (distances == 0)
    bits = jnp.pad(inside, (0, -len(inside) % 32)).reshape(-1, 32).astype(jnp.uint32)
    words = (bits << jnp.arange(32, dtype=jnp.uint32)).sum(axis=1, dtype=jnp.uint32)
    counts = jax.lax.population_count(words).astype(jnp.int32)
    seen = counts.cumsum(dtype=jnp.int32)

    rank = jnp.arange(k, dtype=jnp.int32)
    position = (seen <= rank[:, None]).sum(axis=1, dtype=jnp.int32)
    word, rank, index = words[position], rank - (seen - counts)[position], position * 32
    for half in (16, 8, 4, 2, 1):
        below = jax.lax.population_count(word & (1 << half) - 1).astype(jnp.int32)
        beyond = rank >= below
        word = jnp.where(beyond, word >> half, word)
        rank, index = rank - beyond * below, index + beyond * jnp.int32(half)
    return index, jnp.minimum(seen[-1], k)


def _nearest(distances: Float[Array, " n"], *, k: int) -> Hits:
    """Finds the `k` smallest finite distances, smallest first."""
    if k > _FEW_NEIGHBORS:
        negated, indices = jax.lax.top_k(-pad_to(distances, 0, max(k, len(distances)), jnp.inf), k)
        return indices, jnp.isfinite(negated).sum(dtype=jnp.int32)
    found, count = [], jnp.minimum(jnp.isfinite(distances).sum(dtype=jnp.int32), k)
    for _ in range(k):
        found.append(distances.argmin().astype(jnp.int32))
        distances = jnp.where(jnp.arange(len(distances)) == found[-1], jnp.inf, distances)
    return jnp.stack(found), count
