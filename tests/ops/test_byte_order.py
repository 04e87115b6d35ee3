import chex
import numpy as np
import pytest

from pcnets import ops
from pcnets.layers import PointSet
from tests.helpers import random_clouds

POINTS, INDICES = random_clouds(1, 4, 3), np.array([[3, 1]], np.int32)
CALLS = {
    "ball_query": lambda x, _: ops.ball_query(x, centers=x, radius=1.0, k=2),
    "build_kdtree": lambda x, _: ops.build_kdtree(x),
    "canonical_order": lambda x, _: ops.canonical_order(x, 2, features=x),
    "farthest_point_sample": lambda x, i: ops.farthest_point_sample(x, 3, start=i[:, 0]),
    "gather": ops.gather,
    "interpolate": lambda x, _: ops.interpolate(x, x, x[:, :1], k=1),
    "nearest_neighbors": lambda x, _: ops.nearest_neighbors(x, x, k=2),
    "PointSet": lambda x, _: PointSet.of(x, x),
}


def test_every_operator_has_a_case():
    assert set(ops.__all__) - set(CALLS) == {"bfloat16", "gpu_kernels", "pure"}


@pytest.mark.parametrize("name", CALLS)
def test_swapped_bytes_give_the_same_result(name):
    swapped = [array.astype(array.dtype.newbyteorder()) for array in (POINTS, INDICES)]
    chex.assert_trees_all_equal(CALLS[name](*swapped), CALLS[name](POINTS, INDICES))
