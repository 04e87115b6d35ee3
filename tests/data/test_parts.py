import json
import shutil

import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from pcnets.data import ObjectSettings, PartShapes, load_test
from tests.data.test_layouts import load

MUG, BAG = ("03797390", 36), ("02773838", 4)


def part_folder(root, edition="pts", synsets=(MUG, BAG), counts=(("train", 4), ("test", 2))):
    """Each shape's upper half is its second part."""
    rng, lists = np.random.default_rng(0), {}
    for synset, first in synsets:
        for split, count in counts:
            for name in (f"{split}{number}" for number in range(count)):
                points = rng.uniform(-1, 1, (rng.integers(60, 90), 3)).round(4)
                upper = points[:, 1] > 0
                files = {f"{name}.txt": np.column_stack([points, points, upper + first])}
                if edition == "pts":
                    files = {f"points/{name}.pts": points, f"points_label/{name}.seg": upper + 1}
                for path, table in files.items():
                    (root / synset / path).parent.mkdir(parents=True, exist_ok=True)
                    np.savetxt(root / synset / path, table, "%g")
                lists.setdefault(split, []).append(f"shape_data/{synset}/{name}")
    (root / "train_test_split").mkdir()
    for split, ids in lists.items():
        (root / f"train_test_split/shuffled_{split}_file_list.json").write_text(json.dumps(ids))
    return root


def test_both_editions_give_the_same_upright_parts(tmp_path):
    editions = [
        load(part_folder(tmp_path / name, name), "shapenet_part") for name in ("pts", "txt")
    ]
    for splits in editions:
        assert splits.train.classes == ("Bag/handle", "Bag/body", "Mug/handle", "Mug/body")
        for item, shape in enumerate(splits.test.items):
            truth = splits.test.truth(item)
            assert set(truth // 2) == {splits.test.labels[item]}
            assert shape.points[truth % 2 == 1, 2].min() > shape.points[truth % 2 == 0, 2].max()
    np.testing.assert_array_equal(*(each.train.items[5].points for each in editions))


def test_a_shape_that_two_lists_name_is_only_tested_on(tmp_path):
    path = part_folder(tmp_path) / "train_test_split/shuffled_train_file_list.json"
    path.write_text(json.dumps([*json.loads(path.read_text()), f"shape_data/{MUG[0]}/test0"]))
    splits = load(tmp_path, "shapenet_part")
    assert (len(splits.train), len(splits.test)) == (8, 4)


def test_labels_that_do_not_match_their_points_are_named(tmp_path):
    labels = part_folder(tmp_path) / MUG[0] / "points_label"
    (labels / "train0.seg").write_text("1\n2\n")
    (labels / "test1.seg").unlink()
    with pytest.raises(UsageError, match=r"(?s)train0\.pts: label must have.*test1\.seg: No such"):
        load(tmp_path, "shapenet_part")


@pytest.mark.slow
def test_one_category_in_four_files_trains_and_labels_every_point(tmp_path):
    folder = part_folder(tmp_path / "data", "txt", [("thing", 0)], [("train", 3), ("test", 1)])
    settings = {"data.num_points": 48, "train.min_epoch_steps": 60, "train.batch_size": 3}
    run = pcnets.train(
        "shapenet_part_ssg", data_dir=folder, workdir=tmp_path, epochs=1, settings=settings
    )
    predictor = pcnets.load(run)
    assert predictor.classes == ("thing/0", "thing/1") and run.results["instance_miou"] > 0.6

    cloud = pcnets.read(folder / "thing/test0.txt")
    right = predictor.predict(cloud).labels == (cloud.points[:, 1] > 0)
    wrong, counts = (~right).sum(), np.bincount(cloud.points[right, 1] > 0)
    assert np.mean(counts / (counts + wrong)) == pytest.approx(run.results["instance_miou"])
    moved = predictor.predict(
        np.vstack([cloud.points[::-1] * 8 + 1e6, [np.nan] * 3]), category="Thing"
    )
    assert moved.labels.tolist() == [*predictor.predict(cloud).labels[::-1], -1]
    with pytest.raises(UsageError, match="Did you mean thing"):
        predictor.predict(cloud, category="think")


def test_the_real_normal_edition(real_data, tmp_path):
    name = "shapenetcore_partanno_segmentation_benchmark_v0_normal"
    root = shutil.copytree(real_data("normal_samples") / name, tmp_path / name)
    ids = [f"shape_data/{path.parent.name}/{path.stem}" for path in root.glob("*/*.txt")]
    (root / "train_test_split").mkdir()
    (root / "train_test_split/shuffled_test_file_list.json").write_text(json.dumps(ids))
    shapes = load_test(
        PartShapes, ObjectSettings(name="shapenet_part", dir=str(tmp_path), normals=True)
    )
    assert shapes.categories == ("Skateboard", "Table")
    assert set(shapes.items[0].labels) <= {44, 45, 46} and set(shapes.items[3].labels) <= {
        47,
        48,
        49,
    }
    assert np.ptp(shapes.items[0].points, axis=0).argmin() == 2
