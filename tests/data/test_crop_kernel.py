"""A scan's training batches are those of `draw`, bit for bit, or stopped runs would not resume."""

import copy

import chex
import numpy as np
import pytest

import pcnets
from pcnets import Cloud, data
from pcnets.data import ScanSettings
from pcnets.data.scans import scan
from tests.data.test_scans import write


def lattice(side):
    """A scan in which many distances tie, with a stray, a rare class and gaps in a feature."""
    rng = np.random.default_rng(side)
    points = np.indices((side, side, 2)).reshape(3, -1).T.astype(float)
    points[0] = 1e6
    warmth = rng.standard_cauchy(len(points))
    fields = {"label": (rng.random(len(points)) < 0.1).astype(int)}
    fields |= {"warmth": np.where(warmth > 3, np.nan, warmth)}
    fields |= dict(zip(("nx", "ny", "nz"), rng.normal(size=(3, len(points))), strict=True))
    return Cloud(points, fields)


def assert_drawn_alike(split, numbers, rows):
    found = split.training_batch(numbers, rows, (3, 7))
    expected = data.Split.training_batch(split, numbers, rows, (3, 7))
    chex.assert_trees_all_equal(found, expected, strict=True)
    return found


@pytest.mark.parametrize("features", [(), ("warmth", "normals")])
def test_the_kernel_draws_what_numpy_does(tmp_path, features):
    write(tmp_path / "train", [lattice(30), lattice(5), lattice(12)], ".ply")
    write(tmp_path / "test", [lattice(6)], ".ply")
    options = {"voxel_size": 0.5, "num_points": 100, "features": features, "validation": 0}
    settings = ScanSettings(name="scans", dir=str(tmp_path), **options)
    split = data.load_splits(data.Scans, settings).train
    numbers = np.arange(split.num_pieces())

    batch = assert_drawn_alike(split, numbers, range(2, len(numbers) + 3))
    assert set(batch.mask.sum(axis=1)) == {0, 50, 100}
    assert not assert_drawn_alike(split, numbers[:2], range(4, 6)).mask.any()
    smaller = copy.replace(split, settings=copy.replace(split.settings, num_points=17))
    assert_drawn_alike(smaller, numbers, range(len(numbers)))


def test_the_kernel_cuts_the_tiles_that_numpy_does(monkeypatch):
    points = np.indices((40, 30, 2)).reshape(3, -1).T * 1.0
    settings = ScanSettings(name="scans", voxel_size=0.5, radius=1, num_points=100, features=())
    voxels, _ = scan.preprocess(pcnets.Cloud(points), settings, labelled=False)
    expected = list(voxels.tiles(100))
    monkeypatch.setattr(scan, "_MANY_CELLS", 0)
    monkeypatch.delattr(scan.cells, "lowest")
    np.testing.assert_equal(list(voxels.tiles(100)), expected)


@pytest.mark.release
def test_on_real_rooms(real_data):
    split = pcnets.load_data("custom_segmentation", real_data("rooms")).train
    for numbers in split.order(8, [0]):
        assert_drawn_alike(split, numbers, range(8))
