"""Makes operators work under JAX's automatic, explicit and manual mesh axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array


def device_count() -> int:
    """Returns the number of devices over which `on_each_device` spreads a batch."""
    mesh = jax.sharding.get_abstract_mesh()
    return math.prod(mesh.shape[axis] for axis in mesh.auto_axes)


def on_each_device(call: Callable[..., Sequence[Array]], inputs: list[Array]) -> Sequence[Array]:
    """Calls a kernel on each device's shard of the batch, under automatic mesh axes.

    XLA cannot partition a custom call, and would run the whole batch on every device.
    """
    mesh = jax.sharding.get_abstract_mesh()
    devices, batch = device_count(), max(len(array) for array in inputs)
    if devices == 1 or batch % devices:
        return call(*inputs)
    shared = PartitionSpec(mesh.auto_axes)
    specs = tuple(shared if len(array) == batch else PartitionSpec() for array in inputs)
    return jax.shard_map(
        call, in_specs=specs, out_specs=shared, axis_names=set(mesh.auto_axes), check_vma=False
    )(*inputs)


def with_automatic_axes[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls `function` as if any explicit mesh axes were automatic.

    Results are sharded like the first argument's batch axis. Vectors are statistics of the whole
    batch, and are replicated.
    """
    shardings = [jax.typeof(leaf).sharding for leaf in jax.tree.leaves(arguments)]
    mesh = next((sharding.mesh for sharding in shardings if sharding.mesh.explicit_axes), None)
    if mesh is None:
        return function(*arguments)

    def sharding_of(result: Any) -> NamedSharding:
        return NamedSharding(mesh, PartitionSpec(shardings[0].spec[0] if result.ndim > 1 else None))

    with jax.sharding.use_abstract_mesh(mesh):
        whole = jax.sharding.auto_axes(function, out_sharding=PartitionSpec())
        results = jax.tree.map(sharding_of, jax.eval_shape(whole, *arguments))
        split: Any = jax.sharding.auto_axes(function, out_sharding=results)
        return split(*arguments)


def varying_like[Result](sources: Any, values: Result) -> Result:
    """Marks `values` as varying over each manual mesh axis over which any of `sources` varies."""

    def varying(array: Array) -> frozenset[Any]:
        return jax.typeof(array).manual_axis_type.varying

    axes = frozenset().union(*map(varying, jax.tree.leaves(sources)))
    return jax.tree.map(lambda x: jax.lax.pcast(x, tuple(axes - varying(x)), to="varying"), values)
