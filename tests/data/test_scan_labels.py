"""Labels and features as people's tools leave them."""

import laspy
import numpy as np
import pytest

import pcnets
from pcnets import Cloud, UsageError

RNG = np.random.default_rng(0)
POINTS = {
    split: RNG.uniform(0, 40, (2000, 3)).round(2) * [1, 1, 0.1] for split in ("train", "test")
}


def is_high(points):
    return points[:, 2] > 2


def load(folder, save, **settings):
    """Saves a scan for each split with `save(folder, points)`, and loads them."""
    for split, points in POINTS.items():
        (folder / split).mkdir(exist_ok=True)
        save(folder / split, points)
    settings = {f"data.{key}": value for key, value in {"variants": 0, **settings}.items()}
    return pcnets.load_data("custom_segmentation", folder, settings=settings)


def beside(suffix):
    def save(folder, points):
        np.savetxt(folder / "a.txt", points)
        np.savetxt(folder / f"a{suffix}", 3 + is_high(points), "%d")

    return save


def semantic_kitti(folder, points):
    for name in ("velodyne", "labels"):
        (folder / name).mkdir()
    np.column_stack([points, RNG.random(2000)]).astype("<f4").tofile(folder / "velodyne/0.bin")
    (3 + is_high(points) + (np.arange(2000) << 16)).astype("<u4").tofile(folder / "labels/0.label")


@pytest.mark.parametrize("save", [*map(beside, (".labels", ".label", ".seg")), semantic_kitti])
def test_labels_in_a_side_file(tmp_path, save):
    splits = load(tmp_path, save)
    assert splits.classes == ("3", "4")
    np.testing.assert_array_equal(splits.test.truth(0), is_high(POINTS["test"]))


def test_a_side_file_that_does_not_fit_is_named_and_an_edited_one_is_read_again(tmp_path):
    load(tmp_path, beside(".labels"))
    (tmp_path / "test/a.labels").write_text("3\n4\n")
    with pytest.raises(UsageError, match=r"a\.labels: has 2 labels, but its scan has 2,000"):
        load(tmp_path, lambda *_: None)


def test_a_missing_label_in_a_side_file_leaves_the_rest_numbers(tmp_path):
    def save(folder, points):
        np.savetxt(folder / "a.txt", points)
        np.savetxt(folder / "a.labels", np.resize([np.nan, 2, 6], 2000), "%g")

    assert load(tmp_path, save).train.settings.class_ids == [[2], [6]]


def test_words_can_be_ignored_and_merged(tmp_path):
    save, classes = table("wall", "clutter", "floor", "door"), {"structure": ["wall", "floor"]}
    splits = load(tmp_path, save, ignore="clutter", classes=classes)
    assert splits.classes == ("door", "structure")
    assert splits.test.truth(0)[:4].tolist() == [1, -1, 1, 0]
    with pytest.raises(UsageError, match="Did you mean clutter"):
        load(tmp_path, save, ignore="cluter")


def test_a_room_of_s3dis_is_one_scan(tmp_path):
    def save(folder, points):
        (folder / "office_1/Annotations").mkdir(parents=True)
        rows = np.hstack([points, RNG.integers(0, 255, (2000, 3))])
        np.savetxt(folder / "office_1/office_1.txt", rows)
        for name, own in {
            "floor_1": rows[:500],
            "chair_1": rows[500:900],
            "chair_2": rows[900:],
        }.items():
            np.savetxt(folder / f"office_1/Annotations/{name}.txt", own)

    splits = load(tmp_path, save)
    assert splits.classes == ("chair", "floor") and splits.train.settings.features == ("color",)
    assert len(splits.test) == 1 and np.bincount(splits.test.truth(0)).tolist() == [1500, 500]


def table(*labels):
    def save(folder, points):
        rows = (f"{x},{y},{z},{labels[n % len(labels)]}" for n, (x, y, z) in enumerate(points))
        (folder / "a.csv").write_text("\n".join(["x,y,z,label", *rows]))

    return save


@pytest.mark.parametrize(
    ("labels", "classes", "truth"),
    [
        ((7, -1, 0, -100), ("0", "7"), [1, -1, 0, -1]),
        (("wall #2", "floor", "-1", "floor"), ("floor", "wall #2"), [1, 0, -1, 0]),
        (("wall #2", "floor", "", "floor"), ("floor", "wall #2"), [1, 0, -1, 0]),
    ],
)
def test_negative_ids_are_no_class_and_words_are(tmp_path, labels, classes, truth):
    splits = load(tmp_path, table(*labels))
    assert splits.classes == classes and splits.test.truth(0)[:4].tolist() == truth


@pytest.mark.parametrize(
    ("where", "classes"),
    [
        (lambda points: (points[:, :2] < 15).all(axis=1), ("ground", "building")),
        (lambda points: np.arange(2000) % 2, ("unclassified", "ground", "building")),
    ],
    ids=["in a corner", "everywhere"],
)
def test_class_1_of_las_is_unlabelled_where_it_covers_the_others(tmp_path, capsys, where, classes):
    def save(folder, points):
        labels = np.where(where(points), 2 + 4 * is_high(points), 1)
        labels[:3] = 0, 7, 18
        pcnets.write(folder / "a.las", Cloud(points, {"classification": labels}))

    splits = load(tmp_path, save)
    assert splits.classes == classes and splits.test.truth(0)[:3].tolist() == [-1] * 3
    decision = "unlabelled" if len(classes) == 2 else "a class"
    assert f"Class 1 is taken as {decision}" in capsys.readouterr().err


def test_an_id_that_the_settings_name_is_learnt_whatever_las_means_by_it(tmp_path):
    def save(folder, points):
        pcnets.write(folder / "a.las", Cloud(points, {"classification": 7 * is_high(points)}))

    splits = load(tmp_path, save, classes={"floor": [0], "table": [7]})
    np.testing.assert_array_equal(splits.test.truth(0), is_high(POINTS["test"]))


@pytest.mark.parametrize(("noise", "features"), [(1, ()), (100, ("color",))])
def test_colors_that_are_painted_from_the_labels_are_no_feature(tmp_path, capsys, noise, features):
    def save(folder, points):
        colors = 150 * is_high(points)[:, None] + RNG.integers(0, noise, (2000, 3))
        fields = {"colors": colors.astype(np.uint8), "label": is_high(points).astype(np.uint8)}
        pcnets.write(folder / "a.ply", Cloud(points, fields))

    assert load(tmp_path, save).train.settings.features == features
    assert ("painted" in capsys.readouterr().err) == (not features)


def test_the_no_data_value_of_las_is_missing(tmp_path):
    def save(folder, points):
        header = laspy.LasHeader(version="1.4", point_format=6)
        header.add_extra_dim(laspy.ExtraBytesParams("kind", "u1", no_data=[255]))
        scaled = {"scales": np.array([0.1]), "offsets": np.array([5.0]), "no_data": [-9999]}
        header.add_extra_dim(laspy.ExtraBytesParams("width", "i2", **scaled))
        (las := laspy.LasData(header)).xyz = points
        las.kind = np.resize([255, 3, 4], 2000)
        las.points.array["width"] = np.resize([-9999, 10, 30, 20], 2000)
        las.write(folder / "a.las")

    splits = load(tmp_path, save, label_field="kind", features=["width"])
    assert splits.classes == ("3", "4") and splits.test.truth(0)[:3].tolist() == [-1, 0, 1]
    assert splits.train.settings.feature_means == pytest.approx([7])


def test_training_files_in_degrees_get_the_scales_of_those_in_metres(tmp_path):
    def in_units(name, factors, offsets):
        def save(folder, points):
            rows = np.column_stack([points / factors + offsets, is_high(points)])
            np.savetxt(folder / "a.csv", rows, delimiter=",", header=name + ",label", comments="")

        (tmp_path / name).mkdir()
        return load(tmp_path / name, save).train.settings

    metres = in_units("x,y,z", 1, 0)
    degrees = in_units("lon,lat,height", [111_320 / 2, 111_412, 1], [10, 60, 0])
    assert (degrees.voxel_size, degrees.radius) == pytest.approx(
        (metres.voxel_size, metres.radius), rel=0.1
    )


def test_ignored_points_are_not_of_a_class_that_their_file_labels(tmp_path):
    def save(folder, points):
        roofs = np.where(is_high(points), 6, np.where(points[:, 0] < 20, 2, 0))
        np.savetxt(folder / "town.txt", points)
        np.savetxt(folder / "town.labels", roofs, "%d")
        np.savetxt(folder / "wood.txt", points + 1)
        np.savetxt(folder / "wood.labels", np.where(roofs == 2, 2, 0), "%d")

    splits = load(tmp_path, save, ignore=[0], never_ignored="6")
    town, wood = (
        set(splits.train.training_batch(np.array([cell]), range(1), [0]).labels.ravel())
        for cell in (0, splits.train.num_pieces() - 1)
    )
    assert (town, wood) == ({0, 1, -3}, {0, -1})
    assert set(splits.test.truth(0)) == {0, 1, -1}
    with pytest.raises(UsageError, match="never_ignored must be one of 2, 6"):
        load(tmp_path, save, ignore=[0], never_ignored="roof")
