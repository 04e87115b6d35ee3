"""Thinning, cells, tiles, and what is derived from a folder of scans."""

import dataclasses

import numpy as np
import pytest

import pcnets
from pcnets import Cloud, UsageError, data
from pcnets.data import ScanSettings
from pcnets.data.scans import cells, voxels
from pcnets.data.scans.features import required
from pcnets.data.scans.scan import preprocess as preprocessed
from tests import surveys
from tests.helpers import on_x_axis

RNG = np.random.default_rng(0)
FIXED = ScanSettings(name="scans", features=(), voxel_size=0.1, radius=0.25, num_points=256)


def load(folder, **settings):
    return data.load_splits(data.Scans, ScanSettings(name="scans", dir=str(folder), **settings))


def preprocess(cloud, settings, *, labelled):
    return preprocessed(cloud, settings, labelled=labelled)[0]


def write(folder, clouds, suffix=".las"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, cloud in enumerate(clouds):
        pcnets.write(folder / f"{number}{suffix}", cloud)
    return folder


def small_surveys(count=3):
    return [surveys.survey(seed, side=25) for seed in range(count)]


def test_thinning_keeps_a_point_of_each_voxel_even_with_a_stray_far_away():
    points = np.vstack([RNG.uniform(0, 1, (5000, 3)), [[1e12, -1e12, 1e12]]])
    kept, owners = voxels.thinned(points, 0.25)
    assert len(kept) == 5**3 + 1
    assert np.abs(points[kept[owners]] - points).max() < 0.25
    np.testing.assert_array_equal(owners[kept], np.arange(len(kept)))


def test_order_and_position_do_not_change_a_scan():
    points = np.tile(RNG.integers(0, 60, (3000, 3)) * 0.05, (2, 1))  # On a grid, and each twice.
    intensity, order = RNG.random(6000), RNG.permutation(6000)
    settings = dataclasses.replace(FIXED, features=("intensity",))
    first = preprocess(Cloud(points, {"intensity": intensity}), settings, labelled=False)
    second = preprocess(
        Cloud(points[order], {"intensity": intensity[order]}), settings, labelled=False
    )
    moved = preprocess(
        Cloud(points + surveys.CORNER, {"intensity": intensity}), settings, labelled=False
    )
    np.testing.assert_array_equal(first.owners[order], second.owners)
    for other in (second, moved):
        np.testing.assert_allclose(other.points, first.points, atol=0)
        np.testing.assert_allclose(other.features, first.features, atol=1e-5)


def test_a_crop_is_the_nearest_points():
    points = RNG.normal(size=(5000, 3)) * [5, 5, 1]
    order, boxes = cells.partition(points, 37)
    points = points[order]
    for place in (0, 2500, 4999):
        found, _ = cells.around(points, boxes, points[[place, place]], 300)
        assert set(found) == set(np.linalg.norm(points - points[place], axis=1).argsort()[:300])


@pytest.mark.parametrize(
    "points",
    [
        np.column_stack([RNG.uniform(0, 9, (20_000, 2)), np.zeros(20_000)]),
        np.column_stack([RNG.uniform(0, 10, (50, 2)), np.zeros(50)]),
        on_x_axis(*np.arange(3000) / 5),
        on_x_axis(*[0] * 5, *[1] * 5),
        on_x_axis(3),
        surveys.survey(0, side=40).points,
    ],
)
def test_tiles_have_a_bounded_size_and_give_every_voxel_full_weight(points):
    scan = preprocess(Cloud(points), FIXED, labelled=False)
    best, uses = np.zeros(len(scan.points)), 0
    for chosen, weights, _ in scan.tiles(256):
        assert len(set(chosen)) == len(chosen) <= 256
        best[chosen], uses = np.maximum(best[chosen], weights), uses + len(chosen)
    assert (best == 1).all() and uses <= 3 * len(scan.points)


def test_heights_follow_hills_and_ignore_echoes_from_below():
    xy = RNG.uniform(0, 200, (40_000, 2))
    points = np.column_stack([xy, 0.2 * xy[:, 0]])
    points[0, 2] += 20
    points[1, 2] -= 300
    heights = voxels.heights(points, 4.0)
    assert 20 <= heights[0] < 22 and heights[1] < -290 and np.abs(heights[2:]).max() < 2


def test_ids_are_ignored_merged_and_named_and_only_usual_fields_that_vary_are_features(tmp_path):
    splits = load(
        write(tmp_path, small_surveys()), ignore=[0], classes={"things": [6, 5], "land": 2}
    )
    assert splits.train.classes == ("land", "things", "high_noise")
    assert splits.train.settings.features == ("intensity_rank",)
    assert splits.train.settings.feature_means == pytest.approx([0.5], rel=0.05)
    assert splits.train.settings.feature_scales == pytest.approx([1 / 12**0.5], rel=0.05)
    assert splits.train.settings.spacing == pytest.approx(0.5, rel=0.25)
    (name,) = splits.files["test"]
    expected = {0: -1, 2: 0, 5: 1, 6: 1, 18: 2}
    assert splits.test.truth(0).tolist() == [
        expected[i] for i in pcnets.read(tmp_path / name).labels
    ]


def test_what_is_derived_follows_the_units(tmp_path):
    metres = load(write(tmp_path / "m/train", small_surveys(2), ".csv").parent).train.settings
    scaled = [Cloud(cloud.points * 1000, cloud.fields) for cloud in small_surveys(2)]
    millimetres = load(write(tmp_path / "mm/train", scaled, ".csv").parent).train.settings
    assert millimetres.radius == pytest.approx(1000 * metres.radius, rel=0.3)
    assert millimetres.voxel_size == pytest.approx(1000 * metres.voxel_size, rel=0.3)


def test_crops_are_drawn_toward_a_rare_class_whose_weight_is_capped(tmp_path):
    def field(seed):
        points = np.column_stack(
            [np.random.default_rng(seed).uniform(0, 100, (10_000, 2)), [0] * 10_000]
        )
        return Cloud(points, {"label": (points[:, :2] < 5).all(axis=1).astype(int)})

    splits = load(write(tmp_path, map(field, range(2))), voxel_size=0.1, num_points=64)
    items = np.concatenate([np.ravel(splits.train.order(8, (0, epoch))) for epoch in range(5)])
    batch = splits.train.training_batch(items, range(len(items)), (0, 0))
    assert (batch.labels == 1).mean() > 4 * 0.0025
    assert batch.class_weights[0].tolist() == [1, 4]


def test_bad_files_of_every_split_are_listed_at_once_or_gone_without(tmp_path, capsys):
    write(tmp_path / "train", small_surveys(2))
    write(tmp_path / "test", small_surveys(3)[2:])
    (tmp_path / "train/bare.xyz").write_text("0 0 0 1\n1 1 1 2\n")
    (tmp_path / "train/two.csv").write_text("x,y,z,label,class\n0,0,0,1,2\n")
    (tmp_path / "test/half.csv").write_text("x,y,z,label\n0,0,0,1.5\n")
    with pytest.raises(UsageError) as raised:
        load(tmp_path)
    for part in ("bare.xyz", "data.columns", "two.csv: has several", "data.label_field", "is 1.5"):
        assert part in str(raised.value)
    assert len(load(tmp_path, skip_bad_files=True).train) == 2
    assert "Going on without 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    "pattern", ["site_a_{}", "train_station/{}", "train_test/{}", "{}/test_site"]
)
def test_the_folder_that_names_a_split_most_plainly_decides(tmp_path, pattern):
    clouds = small_surveys()
    train, test = map(pattern.format, ("train", "test"))
    write(tmp_path / train, clouds[:2])
    write(tmp_path / test, clouds[2:])
    assert load(tmp_path).files == {
        "train": [f"{train}/0.las", f"{train}/1.las"],
        "test": [f"{test}/0.las"],
    }


def test_features_and_labels_by_name(tmp_path):
    write(tmp_path, small_surveys())
    assert len(load(tmp_path, features="gps_time,intensity").train.settings.feature_means) == 2
    with pytest.raises(UsageError, match="has color, but no training file"):
        load(tmp_path, features=["color"])
    with pytest.raises(UsageError, match="both the label and a feature"):
        load(tmp_path, features=["Classification"])
    with pytest.raises(UsageError, match="different labels"):
        load(tmp_path, label_field="intensity")


def test_six_bare_columns_give_colors_only_if_they_look_like_them():
    def colors(*rest):
        return required(Cloud.from_array([[0, 0, 0, *rest]]), "color", np.ones(1, bool))

    assert colors(255, 51, 0)[0] == pytest.approx([1, 0.2, 0])
    assert [colors(255, 51, 0, 7), colors(3000, 1, 2), colors(0.5, 12.5, 0)] == [None] * 3
