import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pcnets import UsageError
from pcnets.data import UNLABELLED, Augmentation, Batch, transforms
from pcnets.data.objects.axes import dominant_axes
from pcnets.data.strays import without_strays
from tests.helpers import random_clouds

KEY = jax.random.key(0)
dropped = jax.jit(without_strays)


def batch_of(points, **fields):
    points = np.asarray(points, np.float32)
    return Batch(points, np.ones(points.shape[:2], bool), np.zeros(len(points), int), **fields)


def spheres(count, points=1024):
    directions = np.random.default_rng(0).normal(size=(count, points, 3))
    return directions / np.linalg.norm(directions, axis=2, keepdims=True)


def box(points=512):
    cloud = random_clouds(points, 3)
    cloud[np.arange(points), np.arange(points) % 3] = np.sign(cloud[:, 0])
    return cloud * [1, 0.6, 0.3]


def augmented(batch, **settings):
    return jax.tree.map(np.asarray, jax.jit(Augmentation(**settings).__call__)(batch, KEY))


@pytest.mark.parametrize(
    "strays",
    [[[9, 0, 0]], [[0, 1e6, 0]], [[5, 5, 5]] * 20, [[0, 0, 1.4], [0, -1.8, 0], [60, 0, 0]]],
    ids=["near", "far", "coincident", "around"],
)
def test_strays_are_masked_and_nothing_else(strays):
    points = box()
    points[: len(strays)] = strays
    turned = Rotation.random(rng=0).apply(points[::-1]) * 1000 + 50
    kept, turned_kept = dropped(batch_of([points, turned])).mask
    assert np.flatnonzero(~kept).tolist() == list(range(len(strays)))
    np.testing.assert_array_equal(turned_kept[::-1], kept)


def test_a_second_part_a_sparse_end_and_coincident_points_are_no_strays():
    apart, thinning = box(), random_clouds(512, 3) ** 3 * [1, 1, 0]
    apart[:60] = apart[:60] / 4 + [6, 0, 0]
    thinning[:, 1] = random_clouds(512, seed=1) / 2
    assert dropped(batch_of([apart, thinning])).mask.all()
    batch = batch_of([np.ones((512, 3)), box()])
    few = batch._replace(mask=np.arange(512) < np.array([[512], [5]]))
    np.testing.assert_array_equal(dropped(few).mask, few.mask)


def test_a_one_sided_view_hides_the_back():
    batch = augmented(batch_of(spheres(8) * 3 + 10), one_sided_views=1)
    np.testing.assert_allclose(batch.points, spheres(8) * 3 + 10, atol=1e-4)
    middles = np.mean(batch.points - 10, axis=1, where=batch.mask[..., None])
    assert (np.linalg.norm(middles, axis=1) > 0.4).all() and (middles[:, 2] > -0.2).all()
    assert (batch.mask.mean(axis=1) > 0.45).all()


def test_each_corruption_takes_its_share_of_the_clouds():
    given = batch_of(spheres(200, 256), class_weights=np.ones((200, 2)))
    given = given._replace(labels=np.ones((200, 256), int))
    for setting in ("cuts", "uneven_density"):
        kept = augmented(given, **{setting: 0.5}).mask.mean(axis=1)
        assert 0.38 < np.mean(kept < 1) < 0.62 and kept.min() > 0.02
    deviations = (augmented(given, noise=0.5).points - given.points).std(axis=(1, 2))
    assert 0.38 < np.mean(deviations > 1e-5) < 0.62 and 0.025 < deviations.max() < 0.04
    scattered = augmented(given, outliers=1)
    moved = np.abs(scattered.points - given.points).max(axis=2) > 1e-4
    np.testing.assert_array_equal(scattered.labels == UNLABELLED, moved)
    assert 0.007 < moved.mean() < 0.013


def test_turns_are_recorded():
    given = batch_of(random_clouds(300, 4, 3))
    for settings, distinct in ({"quarter_turns": 1}, 4), ({"tumbles": 1, "tilt": 0.01}, 24):
        batch = augmented(given, **settings)
        np.testing.assert_allclose(batch.points, given.points @ batch.rotation.mT, atol=1e-5)
        np.testing.assert_allclose(np.linalg.det(batch.rotation), 1, atol=1e-5)
        assert len(np.unique(batch.rotation.round().astype(int), axis=0)) == distinct
        assert distinct == 24 or (batch.rotation[:, 2, 2] == 1).all()
    with pytest.raises(UsageError, match="3 coordinates"):
        augmented(batch_of(random_clouds(2, 4, 2)), tilt=0.1)


def test_rotation_vectors():
    vectors = np.vstack([random_clouds(5, 3) * 2, np.zeros((1, 3), np.float32)])
    expected = Rotation.from_rotvec(vectors).as_matrix()
    np.testing.assert_allclose(transforms.rotations_about(vectors), expected, atol=1e-5)


@pytest.mark.parametrize("is_upright", [False, True])
def test_a_boxs_axes_are_found(is_upright):
    headings = Rotation.from_euler("z", np.linspace(0, 6, 8)[:, None])
    turns = (headings if is_upright else Rotation.random(8, rng=0)).as_matrix()
    find = jax.jit(lambda batch: dominant_axes(batch, is_upright=is_upright))
    frames, misfits = find(batch_of(box() @ turns.mT))
    assert np.median(misfits[:, 0]) > 0.05 and (misfits[:, 2].max() < 0.01) == is_upright
    cosines = np.abs(turns.mT @ frames).max(axis=2)
    assert cosines.min() > np.cos(np.radians(6))
