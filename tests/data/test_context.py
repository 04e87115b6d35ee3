"""Terrain, shapes and noise, against simple scenes and slow oracles."""

import copy

import numpy as np
import pytest

import pcnets
from pcnets import Cloud
from pcnets.data import ScanSettings
from pcnets.data.scans import neighborhoods, terrain
from pcnets.data.scans.context import Context
from pcnets.data.scans.scan import preprocess
from pcnets.data.scans.variants import Variant

RNG = np.random.default_rng(0)
SETTINGS = ScanSettings(
    name="scans", voxel_size=0.5, radius=1, num_points=256, features=(), drop_noise=True,
    orientation="upright", context=("terrain", "shape"),
)  # fmt: skip


def hillside(side, density=1.0):
    xy = RNG.uniform(0, side, (int(density * side**2), 2))
    return np.column_stack([xy, 0.05 * xy[:, 0]])


def test_neighborhoods_match_brute_force():
    points = RNG.normal(size=(300, 3)) * [3, 2, 1] + 5e6
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    nearest = points[distances.argsort(axis=1)[:, :12]]
    values, vectors = np.linalg.eigh([np.cov(each.T, bias=True) for each in nearest])
    found = neighborhoods.measure(points)
    np.testing.assert_allclose(found.gaps, np.sort(distances)[:, 4], rtol=1e-5)
    np.testing.assert_allclose(found.deviations, np.sqrt(values), rtol=1e-3)
    np.testing.assert_allclose(found.tilts, np.abs(vectors[:, 2, ::2]), atol=5e-3)


def test_a_roof_that_is_far_wider_than_a_crop_stands_above_the_ground():
    points = hillside(200)
    is_roof = (np.abs(points[:, :2] - 100) < 55).all(axis=1)
    points[is_roof, 2] = 20
    columns = terrain.Columns(points, 2.0)
    heights = points[:, 2:] - columns.ground(np.ones(len(points), bool))[columns.of_point]
    assert (heights[is_roof, terrain.OPENINGS.index(81)] > 10).all()
    assert np.abs(heights[~is_roof, terrain.OPENINGS.index(9)]).max() < 1


def test_the_rasters_tiles_and_a_far_cluster_change_nothing(monkeypatch):
    points = hillside(150) + RNG.random((22_500, 1)) ** 9 * [0, 0, 9]
    whole = terrain.Columns(points, 2.0).ground(np.ones(22_500, bool))
    monkeypatch.setattr(terrain, "_TILE", 32)
    both = terrain.Columns(np.vstack([points, points[:99] + 1e8]), 2.0)
    np.testing.assert_array_equal(both.ground(np.ones(22_599, bool))[: len(whole)], whole)


def test_noise_as_dense_as_3_percent_is_dropped_and_does_not_move_the_terrain():
    ground = hillside(60, density=3)
    noise = ground[:324] + np.outer(RNG.uniform(-60, -5, 324), [0, 0, 1])
    clean, noisy = Context(ground, SETTINGS), Context(np.vstack([ground, noise]), SETTINGS)
    assert noisy.is_noise.tolist() == [False] * len(ground) + [True] * 324
    np.testing.assert_allclose(noisy.features(["terrain"]), clean.features(["terrain"]))


def test_a_tight_burst_under_the_ground_is_noise_and_a_well_is_not():
    ground = hillside(60, density=3)
    burst = np.array([21.7, 21.3, -40]) + 0.5 * np.indices((2, 2, 2)).reshape(3, -1).T
    clean, noisy = Context(ground, SETTINGS), Context(np.vstack([ground, burst]), SETTINGS)
    assert noisy.is_noise.tolist() == [False] * len(ground) + [True] * 8
    np.testing.assert_allclose(noisy.features(["terrain"]), clean.features(["terrain"]))
    well = np.array([21.7, 21.3, -19]) + 0.5 * np.indices((2, 2, 40)).reshape(3, -1).T
    assert not Context(np.vstack([ground, well]), SETTINGS).is_noise.any()


@pytest.mark.parametrize("count", [1, 2, 13])
@pytest.mark.parametrize("spread", [[0, 0, 0], [9, 0, 0], [0, 0, 9], [1e9, 1e9, 1e9]])
def test_a_degenerate_cloud_has_finite_features(count, spread):
    scan, _ = preprocess(Cloud(RNG.random((count, 3)) * spread), SETTINGS, labelled=False)
    assert scan.features.shape[1] == 24 and np.isfinite(scan.features).all()
    assert (scan.owners >= 0).all()


def test_a_variant_differs_from_its_scan_and_not_with_the_order_of_the_file():
    points, settings = hillside(40, density=4), copy.replace(SETTINGS, slope=0.3)
    first, second, plain = (
        preprocess(
            Cloud(each, {"label": each[:, 0] > 20}),
            settings,
            labelled=True,
            variant=n and Variant(n),
        )[0]
        for each, n in ((points, 1), (points[::-1], 1), (points, 0))
    )
    np.testing.assert_array_equal(first.points, second.points)
    assert np.ptp(first.points[:, 2]) != pytest.approx(np.ptp(plain.points[:, 2]), rel=0.05)
    assert (first.labels == (first.points[:, 0] > 20))[first.labels >= 0].mean() > 0.99


@pytest.mark.parametrize("has_floor_beneath", [False, True])
def test_wide_roofs_are_added_only_to_data_that_has_roofs(has_floor_beneath):
    def scene():
        points = hillside(100, density=2)
        is_roof = (points[:, :2] % 50 < 12).all(axis=1)
        floor = points[is_roof & has_floor_beneath]
        points[is_roof, 2] += 9
        return np.vstack([points, floor]), np.append(np.where(is_roof, 6, 2), [2] * len(floor))

    data = {split: list(zip(scene(), strict=True)) for split in ("train", "test")}
    settings = {"data.voxel_size": 0.4, "data.variants": 8}
    train = pcnets.load_data("custom_segmentation", data=data, settings=settings).train
    shares = [np.mean(scan.ids[scan.labels[scan.labels >= 0]] == 6) for scan in train.variants]
    assert (max(shares) > 0.1) != has_floor_beneath
