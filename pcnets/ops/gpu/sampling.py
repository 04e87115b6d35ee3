"""Farthest point sampling as one launch, in which each cloud stays in a warpgroup's registers."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pcnets.ops import sharding
from pcnets.ops.clouds import pad_to
from pcnets.ops.cpu.geometry.priorities import TAKEN

_THREADS = 128  # Of a warpgroup, which holds an equal share of the points in each.
_MOST_VALUES = 4 * 4096  # Coordinates and priorities. More would spill out of the registers.


def fits(points: Float[Array, "b n d"]) -> bool:
    """Returns whether the kernel can hold one of these clouds."""
    return points.shape[1] * (points.shape[2] + 1) <= _MOST_VALUES


def sample_farthest(
    points: Float[Array, "b n d"],
    priorities: Float[Array, "b n"],
    start: Int[Array, " b"],
    *,
    num_samples: int,
    interpret: Any = None,
) -> tuple[Int[Array, "b m"], Float[Array, "b n"]]:
    """The GPU form of `ops.sampling._sample_farthest`. `interpret` is passed on to Pallas."""
    from jax.experimental.pallas import mosaic_gpu  # It takes a moment, and a CPU never needs it.

    _, count, axes = points.shape
    length = count + -count % _THREADS

    def sample_cloud(
        coordinates: Any, given: Any, first: Any, samples: Any, remaining: Any
    ) -> None:
        cloud = jax.lax.axis_index("cloud")
        columns = [coordinates[cloud, axis] for axis in range(axes)]
        layout = mosaic_gpu.Layout.WG_STRIDED((length,), vec_size=1)

        def in_registers(values: Array) -> Array:
            return mosaic_gpu.layout_cast(values, layout)

        columns = [in_registers(column) for column in columns]
        places = mosaic_gpu.broadcasted_iota(jnp.int32, (length,), 0, layout=layout)

        def take(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            priorities, chosen = state
            samples[cloud, number] = chosen
            first, *others = (
                jnp.square(column - coordinates[cloud, axis, chosen])
                for axis, column in enumerate(columns)
            )
            priorities = jnp.minimum(priorities, sum(others, first))
            priorities = jnp.where(places == chosen, TAKEN, priorities)
            return priorities, jnp.where(priorities == priorities.max(), places, length).min()

        state = in_registers(given[cloud]), first[cloud]
        remaining[cloud] = jax.lax.fori_loop(0, num_samples, take, state)[0]

    def sample_batch(coordinates: Array, priorities: Array, start: Array) -> tuple[Array, Array]:
        return mosaic_gpu.kernel(
            sample_cloud,
            out_type=(
                jax.ShapeDtypeStruct((len(start), num_samples), jnp.int32),
                jax.ShapeDtypeStruct(priorities.shape, priorities.dtype),
            ),
            grid=(len(start),),
            grid_names=("cloud",),
            interpret=interpret,
        )(coordinates, priorities, start)

    inputs = [pad_to(points.mT, 2, length), pad_to(priorities, 1, length, TAKEN), start]
    samples, priorities = sharding.on_each_device(sample_batch, inputs)
    return samples, priorities[:, :count]
