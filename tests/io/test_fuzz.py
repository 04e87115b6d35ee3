"""A damaged file gives a cloud or a message that names it, and never anything else."""

import os
import re

import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from tests.io.test_formats import FACES, PCD, PLY, written
from tests.io.test_tables import SEMICOLONS

ROUNDS = int(os.environ.get("PCNETS_TEST_FUZZ", 150))
SQUARE = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
TEXTS = {
    "text.ply": PLY.format("ascii", 4) + FACES.format(2) + SQUARE + "4 0 1 2 3\n3 0 1 2\n",
    "text.pcd": PCD.format(1, "ascii", n=4) + SQUARE,
    "polygons.off": f"OFF\n4 2 0\n{SQUARE}4 0 1 2 3 255 0 0\n3 0 1 2\n",
    "polygons.obj": re.sub("(?m)^(?=.)", "v ", SQUARE)
    + "vn 0 0 1\nf 1//1 2//1 3//1 4//1\nf -1 -2 -3",
    "semicolons.csv": SEMICOLONS,
    "leica.pts": f"4\n{SQUARE}",
}
BINARY = ".ply", ".pcd", ".las", ".stl", ".npy", ".bin", ".csv"
WORDS = (
    b"-1",
    b"0",
    b"nan",
    b"inf",
    b"1e999",
    b"9" * 30,
    b"\n",
    b" ",
    b",",
    b'"',
    b"\0",
    b"\xff\xfe",
)


def damaged(content, rng):
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(max(min(len(content), rng.choice([300, 10**6])), 1))
        end = start + rng.choice([0, 1, 1, 4, 40, 10**6])
        filling = [b"", rng.bytes(min(end - start, 9)), WORDS[rng.integers(len(WORDS))]]
        content = content[:start] + filling[rng.integers(3)] + content[end:]
    return content


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*TEXTS, *BINARY])
def test_random_damage(tmp_path, name):
    content = TEXTS[name].encode() if name in TEXTS else written(tmp_path, name).read_bytes()
    path, rng, refused = tmp_path / f"damaged{name}", np.random.default_rng(0), 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, rng))
        try:
            cloud = pcnets.read(path)
        except UsageError as error:
            assert str(error).startswith(f"{path}: ") and len(str(error)) < 900
            assert "memory" not in str(error)
            refused += 1
        else:
            assert np.isfinite(cloud.points).all(axis=1).any()
            assert cloud.faces is None or cloud.points[cloud.faces].shape[1:] == (3, 3)
    assert 0 < refused < ROUNDS
