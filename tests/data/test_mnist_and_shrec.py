import gzip

import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from pcnets.data import ObjectSettings, Shapes, load_test
from tests.data.test_layouts import load


def write_mnist(root, images, suffix):
    for prefix in ("train", "t10k"):
        for kind, array in (
            ("images-idx3", images),
            ("labels-idx1", np.arange(len(images)) % 2 + 6),
        ):
            content = (
                np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
                + array.astype(np.uint8).tobytes()
            )
            (root / f"{prefix}-{kind}-ubyte{suffix}").write_bytes(
                gzip.compress(content) if suffix else content
            )
    return root


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_digits_are_the_centers_of_bright_pixels_with_y_up(tmp_path, suffix):
    images = np.zeros((2, 28, 28))
    images[:, 0, 0], images[:, 27, 14], images[:, 5, 5] = 255, 128, 127
    splits = load(write_mnist(tmp_path, images, suffix), "mnist")
    assert splits.train.classes == ("6", "7")
    np.testing.assert_allclose(splits.test.items[0].points, [[-0.5, 27 / 28], [0.5, -27 / 28]])


def test_a_cut_idx_file_is_named(tmp_path):
    path = write_mnist(tmp_path, np.full((2, 28, 28), 200), "") / "train-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UsageError, match=r"train-images-idx3-ubyte: .* does not have the length"):
        load(tmp_path, "mnist")


def test_the_real_mnist(real_data):
    test = load_test(Shapes, ObjectSettings(name="mnist", dir=str(real_data("mnist"))))
    assert np.bincount(test.labels).tolist() == [
        980,
        1135,
        1032,
        1010,
        982,
        892,
        958,
        1028,
        974,
        1009,
    ]


def write_shrec(root, place):
    """Tall and flat tetrahedra, y up. Every other tall one has a finer class."""
    root.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    for split, first in (("train", 0), ("val", 20), ("test", 40)):
        rows = ["id,synsetId,subSynsetId,modelId,split"]
        for number in range(first, first + 8):
            synset, height = ("02691156", 5) if number % 2 else ("03001627", 0.2)
            rows.append(
                f"{number:06},{synset},{'02690373' if number % 4 == 1 else synset},x,{split}"
            )
            corners = np.eye(4, 3) * (1, height, 1) + rng.normal(0, 0.02, (4, 3))
            path = root / place(split, synset, f"{number:06}.obj")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(
                "".join(f"v {x} {y} {z}\n" for x, y, z in corners)
                + "f 1 2 3\nf 1 2 4\nf 1 3 4\nf 2 3 4\n"
            )
        (root / f"{split}.csv").write_text("\n".join(rows))
    return root


def by_synset(split, synset, name):
    return f"test/model_{name}" if split == "test" else f"{split}/{synset}/model_{name}"


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("shrec16", by_synset),
        ("shrec16", lambda split, _, name: f"{split}_normal/{name}"),
        ("shrec16_perturbed", lambda split, _, name: f"{split}_perturbed/{name}"),
    ],
)
def test_shrec16_layouts(tmp_path, name, place, capsys):
    (write_shrec(tmp_path, place) / place("train", "02691156", "004004.obj")).touch()
    splits = load(tmp_path, name)
    assert [len(split) for split in (splits.train, splits.val, splits.test)] == [8, 8, 8]
    assert splits.test.classes == ("02691156", "03001627")
    assert (splits.test.labels.tolist(), splits.test.sublabels.tolist()) == (
        [1, 0] * 4,
        [-1, 0, -1, -1] * 2,
    )
    assert np.ptp(splits.test.items[1].points, axis=0).argmax() == 2
    assert "004004.obj, which is empty" in capsys.readouterr().err


def test_shrec16_labels_survive_a_spreadsheet_and_are_never_guessed(tmp_path):
    before, table = load(write_shrec(tmp_path, by_synset), "shrec16"), tmp_path / "test.csv"
    table.write_text(table.read_text().replace(",0", ",").replace("\n0000", "\r\n"), "utf-8-sig")
    assert load(tmp_path, "shrec16").fingerprint() == before.fingerprint()
    table.unlink()
    with pytest.raises(UsageError, match=r"model_000040\.obj: has no row"):
        load(tmp_path, "shrec16")
    with pytest.raises(UsageError, match="no data in a layout that fits"):
        load(tmp_path, "shrec16_perturbed")


@pytest.mark.release
def test_retrieval_trains_on_the_miniature_and_pooling_starts_from_it(tmp_path):
    data = write_shrec(tmp_path / "data", by_synset)
    write_shrec(data, lambda split, _, name: f"{split}_perturbed/{name}")
    options = {"data_dir": data, "batch_size": 8, "settings": {"evaluate.votes": 1}}
    plain = pcnets.train("shrec16_retrieval", workdir=tmp_path / "plain", epochs=12, **options)
    assert plain.results["count"] == 8 and plain.results["map"] > 0.9
    assert plain.history[-1]["train_pair_loss"] < plain.history[0]["train_pair_loss"]

    pooled = pcnets.train(
        "shrec16_retrieval_rotated",
        workdir=tmp_path / "pooled",
        epochs=1,
        init_from=plain,
        **options,
    )
    old, new = (pcnets.load(run).variables["params"] for run in (plain, pooled))
    assert new["head"].keys() == {"layer_0", "logits"}
    np.testing.assert_allclose(
        *(params["encoder"]["merge"]["level_3"]["kernel"] for params in (old, new)), atol=2e-3
    )
