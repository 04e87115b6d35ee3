"""NumPy clouds far from the origin, which give the results of the same clouds near it."""

import chex
import jax
import numpy as np
import pytest

from pcnets import ops
from pcnets.ops import origins
from tests.helpers import assert_close, random_clouds

CORNER = np.array([500_000, 5_400_000, 300])
# Under a centimetre apart, on a grid that makes every difference exact.
NEAR = np.random.default_rng(0).integers(1, 60, (32, 3)) / 128
FEATURES = random_clouds(32, 2)
CALLS = {
    "ball_query": lambda x: ops.ball_query(x, x, radius=0.2, k=3),
    "build_kdtree": ops.build_kdtree,
    "canonical_order": lambda x: ops.canonical_order(x, 8),
    "farthest_point_sample": lambda x: ops.farthest_point_sample(x, 8),
    "nearest_neighbors": lambda x: ops.nearest_neighbors(x, x, k=3),
}


def nearest(points, queries, **options):
    return ops.nearest_neighbors(points, queries, k=3, **options)[0]


@pytest.mark.parametrize("name", CALLS)
def test_position_does_not_matter(name):
    chex.assert_trees_all_equal(CALLS[name](NEAR + CORNER), CALLS[name](NEAR))


def test_interpolation():
    far = ops.interpolate(NEAR + CORNER, FEATURES, NEAR + CORNER + 0.01)
    assert_close(far, ops.interpolate(NEAR, FEATURES, NEAR + 0.01))


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, lambda x: (x * 128).astype(np.int32), lambda x: x.astype(">f8")],
    ids=["list", "integers", "big_endian"],
)
def test_other_forms_of_wide_numbers(convert):
    far = convert(NEAR + CORNER)
    np.testing.assert_array_equal(nearest(far, far), nearest(NEAR, NEAR))


@pytest.mark.parametrize("junk", [0, np.nan, 1e12], ids=["misses", "not_finite", "masked"])
def test_most_rows_may_be_junk(junk):
    mask, far = np.arange(32) < 12, NEAR + CORNER
    points = np.where(mask[:, None], far, junk)
    found = nearest(points, far, mask=mask if junk == 1e12 else None)
    np.testing.assert_array_equal(found, nearest(NEAR, NEAR, mask=mask))


def test_each_cloud_has_its_own_origin_and_a_near_one_stays():
    batch = np.stack([NEAR + CORNER, NEAR - CORNER, NEAR])
    (moved,) = origins.centered(batch, None)
    assert np.abs(moved).max() < 1
    np.testing.assert_array_equal(moved[2], NEAR)


def test_gathered_centers_keep_their_digits():
    far, indices = NEAR + CORNER, ops.farthest_point_sample(NEAR, 8)
    np.testing.assert_array_equal(ops.gather(far, indices), far[np.asarray(indices)])
    assert isinstance(ops.gather(NEAR, indices), jax.Array)
