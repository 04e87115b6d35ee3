"""Preprocessing, the cache, batches and augmentation."""

import jax
import numpy as np
import pytest

from pcnets import UsageError, data, io, storage
from pcnets.data import Augmentation, Batch, augmentation
from pcnets.data.preprocessing import Preprocessing
from tests.data.test_layouts import load
from tests.helpers import class_folders, on_x_axis, random_clouds

KEY = jax.random.key(0)


def batch_of(points, **fields):
    return Batch(points, np.ones(points.shape[:2], bool), np.zeros(len(points), int), **fields)


def test_map_coordinates_keep_their_spacing():
    points = np.array([[0, 5400000.0, 0], [0, 5400000.1, 0], [0, 5400000.2, 0]])
    np.testing.assert_allclose(
        Preprocessing("z", False)(io.Cloud(points))[:, 1], [-1, 0, 1], atol=1e-6
    )


@pytest.mark.parametrize("axis", range(3))
def test_the_up_axis_is_turned_to_z_without_a_mirror(axis):
    frame = Preprocessing("xyz"[axis], True)(io.Cloud(np.zeros((1, 3)), np.eye(3)[[axis]]))
    assert frame.tolist() == [[0, 0, 0, 0, 0, 1]]
    images = [
        Preprocessing("xyz"[axis], True)(io.Cloud(np.zeros((1, 3)), row[None]))[0, 3:]
        for row in np.eye(3)
    ]
    assert np.linalg.det(images) == 1


def test_order_units_and_nan_rows_do_not_change_what_is_drawn(tmp_path, capsys):
    clean, changed = class_folders(tmp_path / "clean"), class_folders(tmp_path / "changed")
    for path in changed.rglob("*.npy"):
        np.save(path, np.vstack([np.load(path)[::-1] * 1000 + 5e6, [[np.nan, 0, 0]]]))
    batches = [
        next(data.evaluation_batches(load(folder).test, 9, 16, 1))[0] for folder in (clean, changed)
    ]
    np.testing.assert_allclose(batches[0].points, batches[1].points, atol=1e-6)
    assert "Left out 21 points" in capsys.readouterr().err


def test_files_are_read_once_and_again_when_one_changes(tmp_path, monkeypatch):
    before = load(class_folders(tmp_path)).fingerprint()
    with monkeypatch.context() as patch:
        patch.setitem(io.READERS, ".npy", None)
        assert load(tmp_path).fingerprint() == before
    path = tmp_path / "flat/train/0.npy"
    np.save(path, np.load(path) ** 3)
    assert load(tmp_path).fingerprint() != before


def test_a_damaged_cache_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PCNETS_CACHE", str(tmp_path / "cache"))
    load(class_folders(tmp_path / "data"))
    next(storage.cache_dir("shapes").glob("*/rows")).write_bytes(b"short")
    with pytest.raises(UsageError, match="damaged; delete it"):
        load(tmp_path / "data")


def test_validation_is_a_part_of_each_class_or_the_datas_own(tmp_path):
    splits = load(class_folders(tmp_path / "a"), validation=0.3)
    assert np.bincount(splits.validation.labels).tolist() == [2, 2, 2]
    assert (
        sorted([*splits.train.spans[:, 0], *splits.validation.spans[:, 0]])
        == load(tmp_path / "a").train.spans[:, 0].tolist()
    )
    own = load(class_folders(tmp_path / "b", {"train": 2, "val": 1, "test": 1}))
    assert (len(own.train), len(own.validation)) == (6, 3)


def test_an_epoch_has_every_item_once_and_no_tiny_batch():
    order = data.epoch_order(33, 32, (0, 0))
    assert sorted(np.concatenate(order)) == list(range(33))
    assert [len(items) for items in order] == [17, 16]
    assert not np.array_equal(order[0], data.epoch_order(33, 32, (0, 1))[0])


def test_batches_mask_small_clouds_and_draw_afresh_from_large_ones(tmp_path):
    shapes, items = load(class_folders(tmp_path)).train, np.arange(21)
    first, second = (data.training_batch(shapes, items, 24, 48, (0, step)) for step in (0, 1))
    sizes = np.diff(shapes.spans)[:, 0]
    assert first.mask.sum(axis=1).tolist() == [*np.minimum(sizes, 48), 0, 0, 0]
    assert (first.points != second.points).any(axis=(1, 2))[:21].tolist() == (sizes > 48).tolist()


def test_a_quarter_turn_turns_points_and_normals_but_not_colors():
    x, quarter = on_x_axis(1)[None], np.array([[[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]])
    turned = augmentation.rotate(batch_of(x, normals=x, features=x), quarter)
    assert turned.points.tolist() == [[[0, 1, 0]]]
    assert turned.inputs()["features"].tolist() == [[[0, 1, 0, 1, 0, 0]]]


def test_stretched_normals_stay_at_right_angles_to_the_surface():
    tangent, normal = np.array([[[1.0, -1, 0]]]), np.array([[[1.0, 1, 0]]]) / np.sqrt(2)
    stretched = augmentation.stretch(batch_of(tangent, normals=normal), np.array([[2.0, 1, 1]]))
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


def test_input_dropout_masks_a_uniform_share_but_never_everything():
    batch = batch_of(np.zeros((2000, 500, 3)))
    batch.mask[::2, 1:] = False
    kept = np.asarray(Augmentation(input_dropout=0.875)(batch, KEY).mask)
    np.testing.assert_array_equal(kept[::2], batch.mask[::2])
    shares = np.quantile(1 - kept[1::2].mean(axis=1), [0.1, 0.5, 0.9])
    np.testing.assert_allclose(shares, [0.0875, 0.4375, 0.7875], atol=0.04)
