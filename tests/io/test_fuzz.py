"""A damaged file gives a message that names it, or a cloud that can be labelled. Nothing else."""

import os
import re

import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from tests.io import test_las, test_pcd, test_ply
from tests.io.helpers import labelled, saved
from tests.io.test_formats import FACES, PCD, PLY, written
from tests.io.test_meshes import FACET
from tests.io.test_tables import SEMICOLONS, VARIANTS

ROUNDS = int(os.environ.get("PCNETS_TEST_FUZZ", 100))
SQUARE = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
STRIPS = "element tristrips 1\nproperty list int int vertex_indices\n"
TEXTS = {
    "text.ply": PLY.format("ascii", 4)
    + STRIPS
    + FACES.format(2)
    + SQUARE
    + "4 0 1 3 2\n4 0 1 2 3\n3 0 1 2\n",
    "text.pcd": PCD.format(1, "ascii", n=4) + SQUARE,
    "polygons.off": f"OFF\n4 2 0\n{SQUARE}4 0 1 2 3 255 0 0\n3 0 1 2\n",
    "polygons.obj": re.sub("(?m)^(?=.)", "v ", SQUARE)
    + "vn 0 0 1\nvt 0 1\ng a\nf 1/1/1 2//1 3//1 4//1\nf -1 -2 -3\n",
    "text.stl": f"solid a\n{FACET}{FACET}endsolid a\n",
    "semicolons.csv": SEMICOLONS,
    "quotes.csv": VARIANTS["line break in a cell"] + "\n",
    "leica.pts": f"4\n{SQUARE}",
}
WRITTEN = ".ply", ".pcd", ".las", ".laz", ".stl", ".glb", ".npy", ".npz", ".bin", ".csv"
BUILT = {
    "lists.ply": lambda rng, folder: saved(
        folder, test_ply.encoded(test_ply.random_elements(rng, 9, True), "binary_big_endian", "\n")
    ),
    "compressed.pcd": lambda rng, folder: test_pcd.written(
        folder, test_pcd.random_fields(rng, most_values=3), "binary_compressed"
    ),
    "records.las": lambda rng, folder: test_las.written(
        folder, test_las.random_data(rng, 4, count=4), ".las"
    ),
    "octree.laz": lambda rng, folder: test_las.copc(folder),
}
WORDS = [*b'-1 0 nan inf 1e999 , " # \\ list \0 \xff\xfe'.split(), b"9" * 30, b"\n", b"\r", b" "]


def damaged(content, rng):
    """Bytes are overwritten, inserted or removed, most often in the header."""
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(max(min(len(content), rng.choice([300, 10**6])), 1))
        end = start + rng.choice([0, 1, 1, 1, 4, 40, 10**6])
        filling = [b"", rng.bytes(min(end - start, 9)), WORDS[rng.integers(len(WORDS))]]
        content = content[:start] + filling[rng.choice([0, 1, 1, 2, 2])] + content[end:]
    return content


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*TEXTS, *WRITTEN, *BUILT])
def test_random_damage(tmp_path, name):
    path, rng, refused = tmp_path / f"damaged{name}", np.random.default_rng(0), 0
    if name in TEXTS:
        content = TEXTS[name].encode()
    else:
        content = (
            BUILT[name](rng, tmp_path) if name in BUILT else written(tmp_path, name)
        ).read_bytes()
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, rng))
        try:
            cloud = pcnets.read(path)
        except UsageError as error:
            assert str(error).startswith(f"{path}: ") and len(str(error)) < 900
            assert "memory" not in str(error)
            refused += 1
            continue
        assert np.isfinite(cloud.points).all(axis=1).any()
        assert cloud.faces is None or cloud.points[cloud.faces].shape[1] == 3
        copy = labelled(path)
        # With more columns, a table or array that lacks the names x, y and z may read otherwise.
        if path.suffix not in (".csv", ".pts", ".npy"):
            np.testing.assert_array_equal(pcnets.read(copy).points, cloud.points)
    assert 0 < refused < ROUNDS


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    ("encoding", "ending", "space"),
    [
        ("utf-8-sig", "\r\n", " "),
        ("utf-16", "\r\n", " "),
        ("utf-8", "\r", " "),
        ("utf-8", "\n", " \t"),
    ],
)
def test_other_encodings_endings_and_spaces_change_nothing(tmp_path, name, encoding, ending, space):
    content = TEXTS[name].replace("\n", ending).replace(" ", space).encode(encoding)
    paths = saved(tmp_path, TEXTS[name], name), saved(tmp_path, content, f"other_{name}")
    for pair in paths, map(labelled, paths):
        clean, other = (
            (cloud.points, cloud.faces, {k: v for k, v in cloud.fields.items() if k != "note"})
            for cloud in map(pcnets.read, pair)
        )
        np.testing.assert_equal(other, clean)
