"""Data parallelism: every device holds the weights and a share of each batch."""

import functools
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

_MAPS, _MOST_MAPS = Path("/proc/self/maps"), 25_000


def all_devices() -> AbstractContextManager[Any]:
    """Makes the mesh of all devices current, so that each runs the CPU kernels on its own share."""
    return jax.set_mesh(_mesh())


def padded_size(batch_size: int) -> int:
    """Returns the next batch size that the devices can share evenly. The rest is padding."""
    return batch_size + -batch_size % jax.device_count()


def own_rows(size: int) -> range:
    """Returns the rows of a batch that this host's devices hold."""
    places = np.flatnonzero([each.process_index == jax.process_index() for each in _mesh().devices])
    per_device = size // jax.device_count()
    return range(places[0] * per_device, (places[-1] + 1) * per_device)


def shard[Tree](batch: Tree) -> Tree:
    """Puts together a batch from each host's `own_rows`."""
    sharding = NamedSharding(_mesh(), PartitionSpec("batch"))
    if jax.process_count() == 1:
        return jax.device_put(batch, sharding)
    return jax.make_array_from_process_local_data(sharding, batch)


def replicate[Tree](state: Tree) -> Tree:
    """Puts a copy on every device."""
    return jax.device_put(state, NamedSharding(_mesh(), PartitionSpec()))


def collect[Tree](results: Tree) -> Tree:
    """Returns every host's rows as NumPy arrays, on each host."""
    return jax.device_get(results if jax.process_count() == 1 else replicate(results))


def device_memory() -> int | None:
    """Returns the bytes that JAX may use on one accelerator, or None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def check_room(jitted: Any, *arguments: Any) -> None:
    """Raises if a call cannot fit. Linux would promise the memory, and then kill the process."""
    if jax.default_backend() == "cpu":
        memory = jitted.lower(*arguments).compile().memory_analysis()
        needed = memory.temp_size_in_bytes * jax.local_device_count()
        if needed > (present := psutil.virtual_memory().total):
            raise MemoryError(f"a step needs {needed / 1e9:,.1f} GB of {present / 1e9:,.1f}")


def make_room_for_programs() -> None:
    """Drops JAX's compiled programs once they are many.

    On a CPU a run's take thousands of memory maps, of which Linux allows a process 65,530. XLA
    would crash at about the twentieth model of a sweep.
    """
    if _MAPS.exists() and _MAPS.read_bytes().count(b"\n") > _MOST_MAPS:
        jax.clear_caches()


@functools.cache
def _mesh() -> Mesh:
    by_host = sorted(jax.devices(), key=lambda device: device.process_index)
    return Mesh(np.array(by_host), ("batch",), axis_types=(AxisType.Auto,))
