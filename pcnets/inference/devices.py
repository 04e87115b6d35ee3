"""Data parallelism: every device holds the weights and a share of each batch."""

import functools
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
from jax.sharding import AxisType, Mesh, PartitionSpec

Tree = TypeVar("Tree")


def all_devices() -> AbstractContextManager[Any]:
    """Makes a mesh of all visible devices current, which `shard` and `replicate` need."""
    return jax.set_mesh(_mesh())


@functools.cache
def _mesh() -> Mesh:
    return jax.make_mesh((jax.device_count(),), ("batch",), axis_types=(AxisType.Auto,))


def padded_size(batch_size: int) -> int:
    """The next size that the devices can share evenly. Filler clouds make up the difference."""
    return batch_size + -batch_size % jax.device_count()


def shard(batch: Tree) -> Tree:
    return jax.device_put(batch, PartitionSpec("batch"))


def replicate(state: Tree) -> Tree:
    return jax.device_put(state, PartitionSpec())
