"""Pure functions on point clouds, for use under `jit`, `vmap`, `grad` and sharding.

Channels come last, after any number of batch axes. A `mask` marks the real points of a padded
cloud; the other rows may hold anything. A point that is not finite counts as masked. Map
coordinates in NumPy arrays are centred before JAX rounds them to float32.
"""

from pcnets.ops.dispatch import gpu_kernels, pure
from pcnets.ops.indexing import gather
from pcnets.ops.interpolation import interpolate
from pcnets.ops.kdtree import build_kdtree
from pcnets.ops.neighbors import ball_query, nearest_neighbors
from pcnets.ops.precision import bfloat16
from pcnets.ops.sampling import canonical_order, farthest_point_sample

__all__ = [
    "ball_query",
    "bfloat16",
    "build_kdtree",
    "canonical_order",
    "farthest_point_sample",
    "gather",
    "gpu_kernels",
    "interpolate",
    "nearest_neighbors",
    "pure",
]
