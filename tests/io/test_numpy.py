import zipfile

import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from tests.io.helpers import NUMBERS, assert_same_bits, labelled, predictions, random_bits

TYPES = *NUMBERS, ">f4", ">u8", "f2", "c8", "S3", "M8[ns]"
LABELS, CONFIDENCE = predictions(20)


@pytest.mark.parametrize("seed", range(12))
def test_a_labelled_archive_keeps_every_member(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.npz"
    arrays = {rng.choice(["xyz", "pos", "arr_0"]): rng.normal(size=(20, 4)).astype(">f4")}
    for name in rng.permutation(["label", "colors", "pose", "time stamp"])[: seed % 5]:
        arrays[name] = random_bits(rng, rng.choice(TYPES), *[(20,), (20, 3), (4, 4), ()][seed % 4])
    (np.savez_compressed if seed % 2 else np.savez)(path, **arrays)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("read me.txt", "Scanned in May")
        archive.comment, old = b"a comment", archive.infolist()

    with np.load(labelled(path)) as new:
        assert new.zip.testzip() is None and new.zip.comment == b"a comment"
        assert new.zip.infolist()[0].compress_size == old[0].compress_size
        assert len(new.files) == len(arrays) + 3 and new["read me.txt"] == b"Scanned in May"
        for name, values in arrays.items():
            assert_same_bits(new["original_label" if name == "label" else name], values)
        np.testing.assert_array_equal([new["label"], new["confidence"]], [LABELS, CONFIDENCE])


@pytest.mark.parametrize("seed", range(8))
def test_a_labelled_structured_array_keeps_its_shape_and_fields(tmp_path, seed):
    rng = np.random.default_rng(seed)
    fields = [("label", rng.choice(TYPES)), ("extra", rng.choice(TYPES), (2,))]
    dtype = np.dtype([*fields, *((axis, ">f4") for axis in "ZYX")], align=bool(seed % 2))
    old = random_bits(rng, dtype, *[(20,), (4, 5)][seed // 4]).copy()
    old["X"] = old["Y"] = old["Z"] = 1
    np.save(tmp_path / "a.npy", old)
    new = np.load(labelled(tmp_path / "a.npy"))
    assert new.dtype.names == ("original_label", "extra", "Z", "Y", "X", "label", "confidence")
    for before, after in zip(old.dtype.names, new.dtype.names, strict=False):
        assert_same_bits(new[after], old[before])
    np.testing.assert_array_equal(new["label"].ravel(), LABELS)


@pytest.mark.parametrize("dtype", ["f4", ">f4", "f8"])
def test_a_labelled_array_keeps_its_type_and_the_order_of_its_columns(tmp_path, dtype):
    old = random_bits(np.random.default_rng(0), dtype, 20, 5)
    np.save(tmp_path / "a.npy", np.asfortranarray(old))
    new = np.load(labelled(tmp_path / "a.npy", columns=["time", "z", "y", "x", "rgb"]))
    assert_same_bits(new[:, :5], old)
    np.testing.assert_array_equal(new[:, 5:].T, [LABELS, CONFIDENCE])


def test_an_integer_array_becomes_float_only_where_that_is_exact(tmp_path, capsys):
    old = np.arange(80).reshape(20, 4)
    np.save(tmp_path / "a.npy", old)
    np.testing.assert_array_equal(np.load(labelled(tmp_path / "a.npy"))[:, :4], old)
    assert "has to be float64" in capsys.readouterr().err
    np.save(tmp_path / "a.npy", old + np.array([0, 0, 0, 2**60]))
    with pytest.raises(UsageError, match="--ply"):
        labelled(tmp_path / "a.npy")
    stamps = pcnets.read(labelled(tmp_path / "a.npy", as_ply=True)).fields["column_4"]
    np.testing.assert_array_equal(stamps, old[:, 3] + 2**60)


def test_a_file_of_several_arrays_is_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, np.ones((5, 3)))
        np.save(file, np.ones((5, 3)))
    with pytest.raises(UsageError, match="bytes more than its header counts"):
        pcnets.read(tmp_path / "a.npy")


def test_big_endian_arrays_read_as_native_ones(tmp_path):
    orange = np.uint32([0xFF8000] * 3).view(np.float32)
    arrays = {
        "points": np.eye(3),
        "rgb": orange,
        "label": np.arange(3),
        "faces": np.int32([[0, 1, 2]]),
    }
    swapped = {name: each.astype(each.dtype.newbyteorder(">")) for name, each in arrays.items()}
    np.savez(tmp_path / "a.npz", **swapped)
    cloud = pcnets.read(tmp_path / "a.npz")
    np.testing.assert_allclose(cloud.colors, [[1, 128 / 255, 0]] * 3)
    for name, values in {"points": cloud.points, "faces": cloud.faces, **cloud.fields}.items():
        assert_same_bits(values, arrays[name])
