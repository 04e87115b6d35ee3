"""The public `gather`, which also serves NumPy arrays that JAX would round or compile for."""

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Shaped

from pcnets.ops import clouds, origins, sizes
from pcnets.ops.byte_order import any_byte_order

_SAMPLED_ROWS = 1024
_shapes = sizes.Shapes(few=32)  # A network without `jit` gathers many kinds of rows.


@any_byte_order
def gather(
    values: Shaped[ArrayLike, "*batch n c"], indices: Int[ArrayLike, "*chosen"]
) -> Shaped[Array, "... c"]:
    """Selects rows from each cloud by index.

    Args:
        values: A row for each point, such as its coordinates or features.
        indices: The rows to take. It has the batch axes of `values`, followed by any others.

    Returns:
        An array with the shape of `indices`, followed by the channels of `values`. For map
        coordinates in a NumPy array of float64 it is such an array too, since JAX would round them.

    Raises:
        ValueError: If the two do not begin with the same batch axes.
    """
    if clouds.is_concrete(indices) and _are_map_coordinates(values):
        return _on_host(values, indices)  # pyright: ignore[reportReturnType]
    if _shapes.are_too_many(values, indices):
        return jax.device_put(_on_host(values, indices), sizes.device_of(values, indices))
    return clouds.gather(values, indices)


def _are_map_coordinates(values: ArrayLike) -> bool:
    if not isinstance(values, np.ndarray) or values.dtype != np.float64 or values.ndim < 2:
        return False
    sample = values[..., :: values.shape[-2] // _SAMPLED_ROWS + 1, :]
    return origins.far_middle(sample) is not None


def _on_host(values: ArrayLike, indices: ArrayLike) -> np.ndarray:
    values, indices = map(np.asarray, jax.device_get((values, indices)))
    clouds.check_indices(values, indices)
    *batch, count, _ = values.shape
    own = np.indices((*batch, *[1] * (indices.ndim - len(batch))), sparse=True)[: len(batch)]
    indices = indices.astype(np.int64, casting="same_kind")
    return values[*own, indices.clip(-count, count - 1)]  # JAX clamps them too.
