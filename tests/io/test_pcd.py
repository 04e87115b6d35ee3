import struct

import lzf
import numpy as np
import pypcd4
import pytest

import pcnets
from pcnets import Cloud, UsageError
from tests.io.helpers import NUMBERS, assert_same_bits, labelled, predictions, random_bits, saved
from tests.io.test_formats import PCD

ENCODINGS = "ascii", "binary", "binary_compressed"
VIEWPOINT = "VIEWPOINT 0.1 -2 3e-7 0 1 0 0"


def random_fields(rng, *, most_values):
    """Twelve points, as `(name, values)` pairs whose values have a column for each count."""
    fields = [(axis, rng.normal(size=(12, 1)).astype("f4")) for axis in "xyz"]
    for name in ["rgb_time", "label", "fpfh"][: rng.integers(1, 4)]:
        count = 1 if name == "label" else rng.integers(1, most_values + 1)
        fields.append((name, random_bits(rng, rng.choice(NUMBERS), 12, count)))
    return [*fields, ("stamp", random_bits(rng, rng.choice(["i8", "u8"]), 12, 1))]


def header(fields, encoding):
    lines = {
        "# Made in K\xf6ln\nVERSION": [".7"],
        "FIELDS": [name for name, _ in fields],
        "SIZE": [values.itemsize for _, values in fields],
        "TYPE": [values.dtype.kind.upper() for _, values in fields],
        "COUNT": [values.shape[1] for _, values in fields],
        f"WIDTH 4\nHEIGHT 3\n{VIEWPOINT}\nPOINTS 12\nDATA": [encoding],
    }
    return "".join(f"{key} {' '.join(map(str, words))}\n" for key, words in lines.items()).encode()


def body(fields, encoding):
    """Rows of text or bytes. Before compression, each field's values for all points in turn."""
    rows = list(zip(*(values for _, values in fields), strict=True))
    if encoding == "ascii":
        return "".join(
            " ".join(str(v) for each in row for v in each) + "\n" for row in rows
        ).encode()
    if encoding == "binary":
        return b"".join(each.tobytes() for row in rows for each in row)
    return b"".join(values.tobytes() for name, values in fields if name != "_")


def written(folder, fields, encoding):
    content = body(fields, encoding)
    if encoding == "binary_compressed":
        packed = lzf.compress(content, 2 * len(content))
        content = struct.pack("<II", len(packed), len(content)) + packed + bytes(99)
    return saved(folder, header(fields, encoding) + content, "a.pcd")


def with_predictions(fields):
    labels, confidence = predictions(12)
    old = [("original_label" if name == "label" else name, values) for name, values in fields]
    return [*old, ("label", labels.astype("u4")[:, None]), ("confidence", confidence[:, None])]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("seed", range(10))
def test_a_labelled_file_is_the_original_with_two_more_fields(tmp_path, encoding, seed):
    rng = np.random.default_rng(seed)
    fields = random_fields(rng, most_values=5)
    fields[3:3] = [("_", random_bits(rng, "u1", 12, 4))] * (seed % 3)
    path, new = written(tmp_path, fields, encoding), with_predictions(fields)

    cloud = pcnets.read(path)
    for name, values in fields[3 + seed % 3 :]:
        read = [each for title, each in cloud.fields.items() if title.partition("__")[0] == name]
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(np.transpose(read).astype(values.dtype), values)
    head, content = header(new, encoding), labelled(path).read_bytes()
    assert content.startswith(head)
    content = content.removeprefix(head)
    if encoding == "ascii":
        rows = [line.rsplit(b" ", 2) for line in content.splitlines()]
        assert [row[0] for row in rows] == body(fields, encoding).splitlines()
        np.testing.assert_array_equal(np.array([row[1:] for row in rows], float).T, predictions(12))
        return
    if encoding == "binary_compressed":
        length, size = struct.unpack_from("<II", content)
        content = lzf.decompress(content[8 : 8 + length], size)
    assert content == body(new, encoding)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pypcd4_reads_the_labelled_file(tmp_path, encoding):
    fields = random_fields(np.random.default_rng(0), most_values=1)
    new = pypcd4.PointCloud.from_path(labelled(written(tmp_path, fields, encoding)))
    assert (new.metadata.height, new.metadata.viewpoint[:2]) == (3, (0.1, -2))
    for name, values in with_predictions(fields):
        assert_same_bits(new.pc_data[name], values[:, 0])


def test_a_cloud_from_a_file_is_written_with_its_counts_types_and_viewpoint(tmp_path):
    fields = random_fields(np.random.default_rng(3), most_values=1)
    fields.append(("histogram", random_bits(np.random.default_rng(0), "f4", 12, 33)))
    pcnets.write(tmp_path / "b.pcd", pcnets.read(written(tmp_path, fields, "binary_compressed")))
    expected = header(fields, "binary").partition(b"FIELDS")[2] + body(fields, "binary")
    assert (tmp_path / "b.pcd").read_bytes().endswith(expected)


def test_no_label_is_the_largest_unsigned_one(tmp_path):
    pcnets.write(tmp_path / "a.pcd", Cloud([[1, 2, 3], [np.nan] * 3], {"label": [5, 6]}))
    table = pypcd4.PointCloud.from_path(labelled(tmp_path / "a.pcd", labels=[3, -1])).pc_data
    assert_same_bits(table["label"], np.uint32([3, 2**32 - 1]))
    assert_same_bits(table["original_label"], np.uint32([5, 6]))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("count", [b"11", b"13"])
def test_a_wrong_count_is_refused(tmp_path, encoding, count):
    path = written(tmp_path, random_fields(np.random.default_rng(0), most_values=2), encoding)
    path.write_bytes(path.read_bytes().replace(b"POINTS 12", b"POINTS " + count))
    with pytest.raises(UsageError, match=r"a\.pcd: .*its header"):
        pcnets.read(path)


def test_an_old_header_needs_no_count_and_no_points(tmp_path):
    head = PCD.format(1, "ascii", n=2).replace("COUNT 1 1 1\n", "").replace("POINTS 2\n", "")
    path = saved(tmp_path, head.replace("FIELDS", "COLUMNS") + "1 2 3\n4 5 6\n", "a.pcd")
    cloud = pcnets.read(labelled(path))
    assert (cloud.points.tolist(), cloud.labels.tolist()) == ([[1, 2, 3], [4, 5, 6]], [1, 2])
