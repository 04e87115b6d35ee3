import shutil

import numpy as np
import pytest

import pcnets
from pcnets import UsageError, data
from pcnets.data import ObjectSettings
from tests.data.test_layouts import load
from tests.helpers import class_folders, random_clouds


def flat(root, counts):
    for label, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for number in range(count):
            np.save(root / name / f"{number}.npy", random_clouds(20, 3, seed=100 * label + number))
    return root


def test_split_folders_above_or_below_the_classes(tmp_path):
    below = class_folders(tmp_path / "below")
    for folder in below.glob("*/*"):
        shutil.copytree(folder, tmp_path / "above" / folder.name / folder.parent.name)
    (tmp_path / "above/classes.txt").write_text("flat\nlong\nround\n")
    assert load(tmp_path / "above", "custom").fingerprint() == load(below, "custom").fingerprint()


def test_each_class_is_split_and_tiny_ones_stay_in_training(tmp_path):
    splits = load(
        flat(tmp_path / "zip/set", {"car": 10, "one": 1, "train": 20, "two": 2}).parent, "custom"
    )
    assert np.bincount(splits.train.labels).tolist() == [8, 1, 16, 2]
    assert np.bincount(splits.test.labels).tolist() == [2, 0, 4]
    assert len({*splits.files["train"], *splits.files["test"]}) == 33


def test_copies_stay_on_one_side(tmp_path):
    for path in list(flat(tmp_path, {"a": 9, "b": 9}).rglob("*.npy")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    test = load(tmp_path, "custom").files["test"]
    assert {name.replace(".npy", " copy.npy") for name in test if "copy" not in name} < set(test)


def test_a_model_is_never_scored_on_what_it_was_trained_on(tmp_path):
    splits = load(flat(tmp_path / "old", {"a": 10, "b": 10}), "custom")
    grown = flat(tmp_path / "new", {"a": 15, "b": 10})
    test = data.load_test(
        data.Shapes, ObjectSettings(name="custom", dir=str(grown)), ("a", "b"), splits.trained_on
    )
    assert set(test.names) == {*splits.files["test"], *(f"a/{n}.npy" for n in range(10, 15))}


def test_bad_files_stop_training_unless_it_may_go_on(tmp_path):
    class_folders(tmp_path)
    (tmp_path / "flat/train/cut.ply").write_text("ply\n")
    (tmp_path / "long/test/link.npy").symlink_to("gone.npy")
    with pytest.raises(UsageError, match=r"(?s)cut\.ply.*link\.npy.*data\.skip_bad_files"):
        load(tmp_path, "custom")
    splits = load(tmp_path, "custom", skip_bad_files=True)
    assert (len(splits.train), len(splits.test)) == (21, 9)


def test_numbered_classes_in_memory_keep_their_order():
    arrays = {name: (random_clouds(12, len(name), 3), np.arange(12)) for name in ("train", "test")}
    splits = data.load_splits(data.Shapes, ObjectSettings(name="custom"), arrays)
    assert splits.train.labels.tolist() == list(range(12))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (random_clouds(4, 9, 3), r"\(clouds, labels\)"),
        ({"training": ()}, "got training"),
        ((random_clouds(4, 9, 3), [0, 1]), "4 clouds, but labels for 2"),
        ((random_clouds(4, 3, 99), [0, 1, 0, 1]), r"train\[0\]: expected shape"),
        ((random_clouds(4, 9, 3), [0, 1, 0, 1]), "three different shapes"),
    ],
)
def test_arrays_that_cannot_be_used_say_why(arrays, message):
    with pytest.raises(UsageError, match=message):
        data.load_splits(data.Shapes, ObjectSettings(name="custom"), arrays)


def test_a_further_folder_does_not_turn_splits_into_classes(tmp_path):
    for name in ("train_set", "eval"):
        flat(tmp_path / name, {"a": 3, "b": 3} if name == "eval" else {"a": 6, "b": 6})
    splits = load(tmp_path, "custom")
    assert splits.train.classes == ("a", "b")
    assert (len(splits.train), len(splits.test)) == (6, 6)  # Its copies of test files are left out.
    flat(tmp_path, {"unlabelled": 1})
    with pytest.raises(UsageError, match=r"unlabelled/0\.npy"):
        load(tmp_path, "custom")


def test_one_shape_in_two_formats_stays_on_one_side(tmp_path):
    for path in list(flat(tmp_path, {"a": 9, "b": 9}).rglob("*.npy")):
        pcnets.write(path.with_suffix(".ply"), np.load(path))
    files = load(tmp_path, "custom", validation=0.3).files
    assert sum(len({name[:-4] for name in names}) for names in files.values()) == 18
    assert len(files) == 3


def test_files_given_in_a_list_are_known_again_in_their_folder(tmp_path):
    paths = sorted(flat(tmp_path, {"a": 5, "b": 5}).rglob("*.npy"))
    splits = data.load_splits(
        data.Shapes, ObjectSettings(name="custom"), (paths, [p.parent.name for p in paths])
    )
    assert (
        len(
            data.load_test(
                data.Shapes, ObjectSettings(name="custom", dir=str(tmp_path)), (), splits.trained_on
            )
        )
        == 2
    )


@pytest.mark.parametrize("names", [("beaker", "test_tube"), ("toy_train", "train_car", "tram")])
def test_a_class_whose_name_mentions_a_split_is_a_class(tmp_path, names):
    for path in list(flat(tmp_path, dict.fromkeys(names, 6)).rglob("*.npy")):
        (path.parent / "scanned").mkdir(exist_ok=True)
        path.rename(path.parent / "scanned" / path.name)
    assert load(tmp_path, "custom").train.classes == names


def test_a_cloud_with_the_name_of_a_notice_is_not_passed_over(tmp_path):
    flat(tmp_path, {"a": 4, "b": 4})
    pcnets.write(tmp_path / "a/info.las", random_clouds(20, 3, seed=7))
    pcnets.write(tmp_path / "a/notes.txt", random_clouds(20, 3, seed=8))
    (tmp_path / "b/notes.txt").write_text("Scanned in 2020, at 3 mm.")
    files = load(tmp_path, "custom").files
    assert len(used := {*files["train"], *files["test"]}) == 10 and "b/notes.txt" not in used


@pytest.mark.parametrize("pattern", ["modelnet_{}", "{}_ply"])
def test_folders_that_differ_only_in_their_split_are_splits(tmp_path, pattern):
    plain = class_folders(tmp_path / "plain")
    for folder in plain.glob("*/*"):
        name, split = folder.parent.name, pattern.format(folder.name)
        shutil.copytree(folder, tmp_path / "above" / split / name)
        shutil.copytree(folder, tmp_path / "below" / name / split)
    found = {load(tmp_path / name, "custom").fingerprint() for name in ("plain", "above", "below")}
    assert len(found) == 1
