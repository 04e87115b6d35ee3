"""Preprocessing, the cache, batches and transforms."""

import jax
import numpy as np
import pytest

from pcnets import UsageError, io
from pcnets._base import storage
from pcnets.data import Augmentation, Batch, orders, transforms
from pcnets.data.objects.shape import preprocess
from tests.data.test_layouts import load
from tests.helpers import class_folders, on_x_axis, random_clouds

KEY = jax.random.key(0)


def batch_of(points, **fields):
    return Batch(points, np.ones(points.shape[:2], bool), np.zeros(len(points), int), **fields)


def test_map_coordinates_keep_their_spacing():
    points = np.array([[0, 5400000.0, 0], [0, 5400000.1, 0], [0, 5400000.2, 0]])
    np.testing.assert_allclose(
        preprocess(io.Cloud(points), "z")[0].points[:, 1], [-0.1, 0, 0.1], atol=1e-6
    )


@pytest.mark.parametrize("axis", range(3))
def test_the_up_axis_is_turned_to_z_without_a_mirror(axis):
    clouds = [io.Cloud.from_array([[0, 0, 0, *normal]]) for normal in np.eye(3)]
    images = [preprocess(cloud, "xyz"[axis])[0].normals[0].tolist() for cloud in clouds]
    assert images[axis] == [0, 0, 1]
    assert np.linalg.det(images) == 1


@pytest.mark.parametrize(("into", "corner"), [("cube", [0.75, 1, 0]), ("ball", [0.6, 0.8, 0])])
@pytest.mark.parametrize("unit", [1e-20, 1, 1e25])
def test_normalization_is_about_the_centroid_of_the_real_points(into, corner, unit):
    points = np.array([[[7, 9, 1], [1, 1, 1], [np.nan] * 3], [[5, 5, 5]] * 3], np.float32) * unit
    batch = batch_of(points)._replace(mask=np.isfinite(points[..., 0]))
    fitted = transforms.normalize(batch, into).points
    np.testing.assert_allclose(fitted[0, :2], [corner, np.negative(corner)], atol=1e-6)
    assert np.isfinite(fitted[1]).all()


def test_order_units_and_nan_rows_do_not_change_what_a_network_sees(tmp_path, capsys):
    clean, changed = class_folders(tmp_path / "clean"), class_folders(tmp_path / "changed")
    for path in changed.rglob("*.npy"):
        np.save(path, np.vstack([np.load(path)[::-1] * 1000 + 5e6, [[np.nan, 0, 0]]]))
    batches = [next(load(folder, num_points=16).test.batches(9)) for folder in (clean, changed)]
    np.testing.assert_allclose(*(batch.points for batch in batches), atol=1e-6)
    assert "Left out 21 points" in capsys.readouterr().err


def test_files_are_read_once_and_again_when_one_changes(tmp_path, monkeypatch):
    before = load(class_folders(tmp_path)).fingerprint()
    with monkeypatch.context() as patch:
        patch.setitem(io.FORMATS, ".npy", None)
        assert load(tmp_path).fingerprint() == before
    path = tmp_path / "flat/train/0.npy"
    np.save(path, np.load(path) ** 3)
    assert load(tmp_path).fingerprint() != before


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("arrays", lambda content: content[:5]),
        ("arrays", lambda content: bytes(len(content))),
        ("index.json", lambda content: content.replace(b'"flat"', b'"long"', 1)),
        ("index.json", lambda content: b"{}"),
    ],
)
def test_a_damaged_cache_is_named(tmp_path, monkeypatch, name, damage):
    monkeypatch.setenv("PCNETS_CACHE", str(tmp_path / "cache"))
    load(class_folders(tmp_path / "data"))
    for path in storage.cache_dir("shapes").glob(f"*/{name}"):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UsageError, match="damaged; delete it"):
        load(tmp_path / "data")


def test_validation_is_a_part_of_each_class_or_the_datas_own(tmp_path):
    splits = load(class_folders(tmp_path / "a"), validation=0.3)
    assert np.bincount(splits.val.labels).tolist() == [2, 2, 2]
    both = splits.train.items + splits.val.items
    assert len({shape.points.tobytes() for shape in both}) == len(both) == 21
    own = load(class_folders(tmp_path / "b", {"train": 2, "val": 1, "test": 1}))
    assert (len(own.train), len(own.val)) == (6, 3)
    with pytest.raises(UsageError, match="its own val split"):
        load(tmp_path / "b", validation=0.5)


def test_an_epoch_has_every_item_once_and_no_tiny_batch():
    order = orders.shuffled(33, 32, (0, 0))
    assert sorted(np.concatenate(order)) == list(range(33))
    assert [len(items) for items in order] == [17, 16]
    assert not np.array_equal(order[0], orders.shuffled(33, 32, (0, 1))[0])


def test_balanced_batches_have_equally_many_of_each_of_their_classes():
    labels = np.repeat(np.arange(6), [50, 40, 30, 20, 10, 1])
    order = [
        items for epoch in range(20) for items in orders.class_balanced(labels, 16, 4, (0, epoch))
    ]
    assert len(order) == 20 * 10
    for items in order:
        assert np.unique(labels[items], return_counts=True)[1].tolist() == [4, 4, 4, 4]
        assert len(set(items)) == (13 if 5 in labels[items] else 16)
    assert len(set(np.concatenate(order))) == len(labels)
    few = orders.class_balanced(labels[:90], 16, 4, (0, 0))[0]
    assert np.bincount(labels[few]).tolist() == [8, 8]


def test_batches_mask_small_clouds_and_draw_afresh_from_large_ones(tmp_path):
    shapes, items = load(class_folders(tmp_path), num_points=48).train, np.arange(21)
    first, second = (shapes.training_batch(items, range(24), (0, step)) for step in (0, 1))
    sizes = np.array([len(shape.points) for shape in shapes.items])
    assert first.mask.sum(axis=1).tolist() == [*np.minimum(sizes, 48), 0, 0, 0]
    assert (first.points != second.points).any(axis=(1, 2))[:21].tolist() == (sizes > 48).tolist()


def test_a_quarter_turn_turns_points_and_normals_but_not_colors():
    x, quarter = on_x_axis(1)[None], np.array([[[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]])
    turned = transforms.rotate(batch_of(x, normals=x, features=x), quarter)
    assert turned.points.tolist() == [[[0, 1, 0]]]
    assert turned.inputs()["features"].tolist() == [[[0, 1, 0, 1, 0, 0]]]


def test_stretched_normals_stay_at_right_angles_to_the_surface():
    tangent, normal = np.array([[[1.0, -1, 0]]]), np.array([[[1.0, 1, 0]]]) / np.sqrt(2)
    stretched = transforms.stretch(batch_of(tangent, normals=normal), np.array([[2.0, 1, 1]]))
    np.testing.assert_allclose(stretched.normals, [[[1, 2, 0]]] / np.sqrt(5), rtol=1e-6)


def test_the_default_augmentation_does_nothing():
    batch = batch_of(random_clouds(2, 5, 3))
    np.testing.assert_array_equal(Augmentation()(batch, KEY).points, batch.points)


@pytest.mark.parametrize(("rotation", "mean_up"), [("upright", 1), ("any", 0)])
def test_rotations_are_uniform_and_never_mirror(rotation, mean_up):
    frames = Augmentation(rotation=rotation)(batch_of(np.tile(np.eye(3), (4000, 1, 1))), KEY).points
    np.testing.assert_allclose(np.linalg.det(frames), 1, atol=1e-4)
    np.testing.assert_allclose(frames.mean(axis=0), np.diag([0, 0, mean_up]), atol=0.04)


def test_scale_and_shift_fill_their_ranges():
    ends = batch_of(np.tile([[0.0, 0, 0], [1, 1, 1]], (2000, 1, 1)))
    points = Augmentation(scale=(0.5, 2), shift=0.2)(ends, KEY).points
    shifts, scales = points[:, 0], points[:, 1] - points[:, 0]
    np.testing.assert_allclose(
        [shifts.min(), shifts.max(), scales.min(), scales.max()], [-0.2, 0.2, 0.5, 2], atol=0.01
    )
    assert abs(np.corrcoef(scales.T)[0, 1]) < 0.1


def test_a_stretched_cloud_is_refitted_before_it_is_shifted():
    recipe = Augmentation(scale=(0.5, 2), refit=True, shift=0.1)
    points = recipe(batch_of(random_clouds(50, 20, 3)), KEY, "cube").points
    centroids = points.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(np.abs(points - centroids).max(axis=(1, 2)), 1, atol=1e-6)
    assert 0.09 < np.abs(centroids).max() <= 0.1


def test_input_dropout_masks_a_uniform_share_but_never_everything():
    batch = batch_of(np.zeros((2000, 500, 3)))
    batch.mask[::2, 1:] = False
    kept = np.asarray(Augmentation(input_dropout=0.875)(batch, KEY).mask)
    np.testing.assert_array_equal(kept[::2], batch.mask[::2])
    shares = np.quantile(1 - kept[1::2].mean(axis=1), [0.1, 0.5, 0.9])
    np.testing.assert_allclose(shares, [0.0875, 0.4375, 0.7875], atol=0.04)
