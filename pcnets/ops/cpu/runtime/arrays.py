"""The array types that kernels share, and zeroing an output."""

import numpy as np
from jaxtyping import Float32, Int32

from pcnets.ops.cpu.runtime.compiler import compiled

type Matrix = Float32[np.ndarray, "rows columns"]
type Indices = Int32[np.ndarray, "centers k"]
type Weights = Float32[np.ndarray, "centers k"]


@compiled
def clear(array: np.ndarray) -> None:
    """Zeroes a contiguous array, since XLA does not initialize outputs."""
    flat = array.flat
    for index in range(array.size):
        flat[index] = 0
