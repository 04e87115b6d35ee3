import shutil
from unittest import mock

import h5py
import numpy as np
import pytest

from pcnets import UsageError
from pcnets.data import ObjectSettings, PartShapes, Shapes, load_splits, load_test
from tests.helpers import class_folders

RNG = np.random.default_rng(0)
CLASSES = ["airplane", "chair", "night_stand"]
LABELS = {"train": [0, 0, 1, 1, 2, 2], "test": [0, 1, 2]}
POINTS = {split: RNG.normal(size=(len(labels), 20, 3)).round(3) for split, labels in LABELS.items()}
NORMALS = {split: p / np.linalg.norm(p, axis=-1, keepdims=True) for split, p in POINTS.items()}


def y_up(vectors):
    return np.stack([vectors[..., 0], vectors[..., 2], -vectors[..., 1]], axis=-1)


def each_shape():
    for split, labels in LABELS.items():
        for row, label in enumerate(labels):
            yield split, CLASSES[label], row, POINTS[split][row], NORMALS[split][row]


def write_folders(root):
    for split, name, row, points, normals in each_shape():
        (root / name / split).mkdir(parents=True, exist_ok=True)
        np.save(root / name / split / f"{row}.npy", np.hstack([points, normals]))
    return root


def write_hdf5(root):
    root.mkdir(parents=True)
    (root / "shape_names.txt").write_text("\r\n".join(CLASSES))
    for split, labels in LABELS.items():
        for part, rows in enumerate((slice(2), slice(2, None))):
            with h5py.File(root / f"ply_data_{split}{part}.h5", "w") as file:
                file["data"], file["normal"] = y_up(POINTS[split][rows]), y_up(NORMALS[split][rows])
                file["label"] = np.array(labels, np.uint8)[rows, None]
    return root


def write_resampled(root):
    for split, name, row, points, normals in each_shape():
        (root / name).mkdir(parents=True, exist_ok=True)
        shape = f"{name}_{row + 100 * (split == 'test'):04}"
        np.savetxt(
            root / name / f"{shape}.txt", np.hstack([y_up(points), y_up(normals)]), delimiter=","
        )
        with (root / f"modelnet40_{split}.txt").open("a") as ids:
            print(shape, file=ids)
    return root


def load(folder, name="modelnet40", **settings):
    kind = PartShapes if name == "shapenet_part" else Shapes
    return load_splits(kind, ObjectSettings(name=name, dir=str(folder), **settings))


@pytest.mark.parametrize("write", [write_folders, write_hdf5, write_resampled])
def test_every_modelnet_layout_gives_the_same_upright_shapes(tmp_path, write):
    write(tmp_path / "unpacked")
    splits = load(tmp_path, normals=True)
    assert splits.train.classes == tuple(CLASSES)
    for split in LABELS:
        shapes = getattr(splits, split)
        assert shapes.labels.tolist() == LABELS[split]
        for item, (points, normals) in enumerate(zip(POINTS[split], NORMALS[split], strict=True)):
            expected = np.hstack([points - points.mean(axis=0), normals])[
                np.lexsort(points.T[::-1])
            ]
            np.testing.assert_allclose(
                np.hstack(shapes.items[item].draw(99, [0], normals=True)[:2]), expected, atol=1e-6
            )

    ten = load(tmp_path, "modelnet10")
    assert (ten.train.classes, ten.test.labels.tolist()) == (("chair", "night_stand"), [0, 1])


def test_scanobjectnn(tmp_path):
    folder = tmp_path / "h5_files" / "main_split"
    folder.mkdir(parents=True)
    for split, prefix in (("train", "training"), ("test", "test")):
        with h5py.File(folder / f"{prefix}_objectdataset_augmentedrot_scale75.h5", "w") as file:
            file["data"], file["label"] = y_up(POINTS[split]), np.array([0, 10, 14])[LABELS[split]]
    for place in (tmp_path, folder.parent, folder):
        splits = load(place, "scanobjectnn")
        assert splits.train.classes == ("bag", "bed", "toilet")
    plain = load(write_folders(tmp_path / "plain"))
    np.testing.assert_array_equal(splits.test.items[2].points, plain.test.items[2].points)
    with pytest.raises(UsageError, match=r"needs --data_dir.*h5_files\.zip"):
        load_splits(Shapes, ObjectSettings(name="scanobjectnn"))
    with pytest.raises(
        UsageError, match=r"data\.normals is true, but 6 of the 6 train shapes have none"
    ):
        load(folder, "scanobjectnn", normals=True)


def test_a_zip_file_serves_as_its_folder(tmp_path):
    folder = write_hdf5(tmp_path / "in" / "modelnet40_ply_hdf5_2048")
    archive = shutil.make_archive(tmp_path / "data", "zip", folder.parent)
    assert load(archive).fingerprint() == load(folder).fingerprint()


def test_litter_is_ignored_and_case_does_not_matter(tmp_path):
    clean, messy = class_folders(tmp_path / "clean"), class_folders(tmp_path / "messy")
    (messy / "__MACOSX" / "train").mkdir(parents=True)
    for name in (
        ".DS_Store",
        "flat/train/._0.npy",
        "flat/train/Thumbs.db",
        "flat/README.md",
        "__MACOSX/train/0.npy",
    ):
        (messy / name).write_bytes(b"litter")
    (messy / "flat/train/1.npy").rename(messy / "flat/train/1.NPY")
    (messy / "long/test").rename(messy / "long/Test")
    assert load(messy).fingerprint() == load(clean).fingerprint()


def test_every_bad_file_is_listed_at_once(tmp_path):
    train = class_folders(tmp_path) / "flat" / "train"
    (train / "empty.npy").touch()
    (train / "cut.npy").write_bytes((train / "0.npy").read_bytes()[:200])
    (train / "scan.e57").touch()
    np.save(train / "pickle.npy", np.array([{}]))
    np.save(train / "nan.npy", np.full((9, 3), np.nan))
    np.save(train / "transposed.npy", np.ones((3, 100)))
    with pytest.raises(UsageError, match="6 of the files") as raised:
        load(tmp_path)
    for part in ("empty.npy", "cut.npy", "scan.e57", "pickle.npy", "no finite point", "(3, 100)"):
        assert part in str(raised.value)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: shutil.rmtree(root / "flat/train"), "classes not trained on:\n  flat"),
        (lambda root: (root / "flat/train").rename(root / "flat/tran"), "flat/tran/0.npy"),
        (lambda root: [shutil.rmtree(path) for path in root.glob("*/test")], "no test shapes"),
        (
            lambda root: [shutil.rmtree(path) for path in root.iterdir()],
            "<class>/{train,test}/<file>",
        ),
        (lambda root: np.save(root / "loose.npy", np.ones((5, 3))), "loose.npy"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(tmp_path, damage, message):
    damage(class_folders(tmp_path / "data"))
    with pytest.raises(UsageError, match=message):
        load(tmp_path / "data")


def test_a_folder_without_shapes_is_named(tmp_path, capsys):
    (class_folders(tmp_path) / "photos" / "train").mkdir(parents=True)
    assert len(load(tmp_path).train.classes) == 3
    assert "photos is no class" in capsys.readouterr().err


def test_colors_are_not_taken_for_normals(tmp_path):
    for path in write_folders(tmp_path).rglob("*.npy"):
        np.save(path, np.hstack([np.load(path)[:, :3], RNG.random((20, 3))]))
    with pytest.raises(UsageError, match="shapes have none"):
        load(tmp_path, normals=True)


@pytest.mark.release
def test_the_real_modelnet40(real_data):
    whole, ten = (load(real_data("modelnet40"), name) for name in ("modelnet40", "modelnet10"))
    assert (len(whole.train), len(whole.test), len(whole.train.classes)) == (9843, 2468, 40)
    assert (len(ten.train), len(ten.test), len(ten.train.classes)) == (3991, 908, 10)


def test_real_resampled_files_stand_upright(real_data, tmp_path):
    shutil.copytree(real_data("normal_samples") / "modelnet40_normal_resampled", tmp_path / "set")
    (tmp_path / "set/modelnet40_test.txt").write_text(
        "\n".join(p.stem for p in tmp_path.glob("set/*/*.txt"))
    )
    shapes = load_test(Shapes, ObjectSettings(name="modelnet40", dir=str(tmp_path), normals=True))
    drawn = shapes.items[shapes.classes.index("airplane")].draw(10_000, [0], normals=True)
    airplane = np.hstack(drawn[:2])
    assert airplane.shape == (10_000, 6)
    assert np.ptp(airplane[:, :3], axis=0).argmin() == 2
    assert np.abs(airplane[:, 3:]).mean(axis=0).argmax() == 2  # Wings face up and down.


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_an_hdf5_file_cannot_bring_in_another_file(tmp_path, kind):
    other = write_hdf5(tmp_path / "other") / "ply_data_train0.h5"
    with h5py.File(write_hdf5(tmp_path / "data") / other.name, "a") as file:
        del file["data"]
        if kind == "link":
            file["data"] = h5py.ExternalLink(other, "data")
        elif kind == "storage":
            file.create_dataset("data", (2, 20, 3), np.uint8, external=[(other, 0, 120)])
        else:
            layout = h5py.VirtualLayout((2, 20, 3), float)
            layout[:] = h5py.VirtualSource(other, "data", (2, 20, 3))
            file.create_virtual_dataset("data", layout)
    with pytest.raises(UsageError, match="its data is a link"):
        load(tmp_path / "data")


def test_a_problem_that_has_passed_is_forgotten(tmp_path, monkeypatch):
    class_folders(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("pcnets.data.objects.objects.preprocess", mock.Mock(side_effect=MemoryError))
        with pytest.raises(UsageError, match="does not fit in memory"):
            load(tmp_path)
    assert len(load(tmp_path).train) == 21
