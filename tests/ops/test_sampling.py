import functools

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcnets import ops
from tests.helpers import on_x_axis, random_clouds
from tests.ops import oracles, quick


class FarthestPointTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_picks_the_farthest_from_all_earlier_picks(self):
        sample = self.variant(functools.partial(ops.farthest_point_sample, num_samples=3))
        assert sample(on_x_axis(1, 6, 7, 8, 20), start=2).tolist() == [2, 4, 0]

    @chex.variants(with_jit=True, without_jit=True)
    def test_never_repeats_an_index(self):
        sample = self.variant(functools.partial(ops.farthest_point_sample, num_samples=4))
        assert sample(on_x_axis(0, 0, 1, 1), start=0).tolist() == [0, 2, 1, 3]

    @chex.variants(with_jit=True, without_jit=True)
    def test_masked_points_come_last(self):
        sample = self.variant(functools.partial(ops.farthest_point_sample, num_samples=5))
        picks = sample(on_x_axis(0, 1, 3, 99, np.nan), mask=np.arange(5) < 3, start=0)
        assert picks.tolist() == [0, 2, 1, 3, 4]


@given(oracles.grid_clouds(), st.none() | st.integers(0, 99))
def test_matches_brute_force(path, cloud, start):
    points, mask = cloud
    start = None if start is None else start % len(points)
    first = start if start is not None and mask[start] else oracles.outermost(points, mask)
    with path():
        picks = quick.farthest_point_sample(points, len(points), mask=mask, start=start)
    assert picks.tolist() == oracles.farthest_points(points, mask, first)


def test_the_plain_form_for_large_clouds_breaks_ties_as_the_kernel_does():
    points, mask = np.round(3 * random_clouds(2, 3100, 3)), np.arange(3100) % [[2], [99]] == 1
    expected = ops.farthest_point_sample(points, 40, mask=mask, start=199)
    with ops.pure():
        picks = ops.farthest_point_sample(points, 40, mask=mask, start=199)
    np.testing.assert_array_equal(picks, expected)


def test_each_pick_is_the_farthest_up_to_rounding(path):
    points = random_clouds(1000, 3)
    with path():
        picks = np.asarray(ops.farthest_point_sample(points, 200))
    table = np.linalg.norm(points[picks, None].astype(float) - points, axis=-1)
    gaps = np.minimum.accumulate(table)[:-1]
    np.testing.assert_allclose(gaps[np.arange(199), picks[1:]], gaps.max(axis=1), rtol=1e-6)


def test_a_key_starts_evenly_among_the_real_points():
    mask = np.tile([False, True, True, False, True], (3000, 1))
    picks = quick.farthest_point_sample(
        random_clouds(3000, 5, 3), 1, mask=mask, key=jax.random.key(0)
    )
    np.testing.assert_allclose(np.bincount(picks[:, 0]) / 3000, mask[0] / 3, atol=0.03)


def test_a_row_that_is_not_finite_counts_as_masked(path):
    with path():
        picks = quick.farthest_point_sample(on_x_axis(0, np.nan, 1, np.inf, 3), 5, start=0)
    assert picks.tolist() == [0, 4, 2, 1, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_samples": 5}, "5 of 3"),
        ({"num_samples": 0}, "0 of 3"),
        ({"num_samples": 2, "start": 3}, "3 points, got 3"),
        ({"num_samples": 2, "start": np.array(-1)}, "3 points, got -1"),
        ({"num_samples": 2, "mask": np.ones(4, bool)}, r"shape \(3,\), got bool \(4,\)"),
    ],
)
def test_refuses_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ops.farthest_point_sample(on_x_axis(0, 1, 3), **arguments)


@given(oracles.grid_clouds(((1, 2), (33, 3))), st.none() | st.integers(0, 3), st.integers(0, 99))
def test_canonical_order_ignores_order_and_padding(path, cloud, seed, shuffle_seed):
    points, mask = cloud
    rng, count = np.random.default_rng(shuffle_seed), min(len(points), 5)
    features = rng.integers(0, 3, (len(points), 2)).astype(np.float32)
    key = None if seed is None else jax.random.key(seed)

    def ordered(points, features, mask):
        with path():
            order = quick.canonical_order(points, count, mask=mask, key=key, features=features)
        order = np.asarray(order)
        assert sorted(order) == list(range(len(points)))
        assert mask[order][: mask.sum()].all()
        return np.hstack([points, features])[order][: mask.sum()]

    shuffle = rng.permutation(len(points) + 3)
    padded = [
        np.concatenate([a, np.zeros((3, *a.shape[1:]), a.dtype)]) for a in (points, features, mask)
    ]
    np.testing.assert_array_equal(
        ordered(*(a[shuffle] for a in padded)), ordered(points, features, mask)
    )


def test_canonical_order_is_samples_then_falling_distance(path):
    points = random_clouds(200, 3)
    with path():
        order = np.asarray(quick.canonical_order(points, 20))
        np.testing.assert_array_equal(order[:20], quick.farthest_point_sample(points, 20))
    gaps = np.linalg.norm(points[order[20:], None] - points[order[:20]], axis=-1).min(axis=1)
    assert (np.diff(gaps) <= 1e-6).all()


def test_canonical_order_with_a_key_varies_by_key_but_not_by_place_in_the_batch():
    batch = np.tile(random_clouds(50, 3), (3, 1, 1))
    orders = np.stack(
        [quick.canonical_order(batch, 8, key=jax.random.key(seed)) for seed in range(6)]
    )
    assert (orders == orders[:, :1]).all()
    assert len(set(orders[:, 0, 0])) > 2
