import functools

import jax
import numpy as np
import pytest
from jax.experimental.pallas.mosaic_gpu import InterpretGPUParams

from pcnets import ops
from pcnets.ops import sampling
from pcnets.ops.gpu import sampling as gpu
from tests.helpers import random_clouds


def arguments():
    points = np.round(random_clouds(2, 150, 3) * 4) / 4  # With ties, and points that coincide.
    priorities = np.where(np.arange(150) < np.array([[150], [4]]), np.inf, -1).astype(np.float32)
    return points, priorities, np.array([7, 2], np.int32)


def test_the_sampling_kernel_gives_the_plain_forms_results():
    found = gpu.sample_farthest(*arguments(), num_samples=6, interpret=InterpretGPUParams())
    expected = jax.vmap(functools.partial(sampling._sample_farthest, num_samples=6))(*arguments())
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, plain)


@pytest.mark.slow
def test_the_sampling_kernel_lowers_for_a_gpu_only_on_request():
    def kernels():
        traced = jax.jit(lambda x: ops.farthest_point_sample(x, 64)).trace(arguments()[0])
        return traced.lower(lowering_platforms=("cuda",)).as_text().count("@mosaic_gpu")

    assert kernels() == 0
    with ops.gpu_kernels():
        assert kernels() == 1
