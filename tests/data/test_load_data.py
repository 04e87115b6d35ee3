"""A data set's batches, for a user's own loop."""

import numpy as np

import pcnets
from tests.data.test_parts import part_folder
from tests.data.test_scans import small_surveys, write
from tests.helpers import class_folders


def test_batches_are_normalised_numpy_arrays_and_only_the_last_is_padded(tmp_path):
    splits = pcnets.load_data("shapes", data_dir=class_folders(tmp_path))
    assert splits.classes == ("flat", "long", "round") and splits.val is None
    in_order, shuffled = (list(splits.train.batches(16, seed=seed)) for seed in (None, 1))
    for first, last in (in_order, shuffled):
        assert isinstance(first.points, np.ndarray) and first.points.shape == (16, 256, 3)
        assert first.features is None and first.mask.any(axis=1).all()
        assert last.mask.any(axis=1).tolist() == [True] * 5 + [False] * 11
        np.testing.assert_allclose(np.linalg.norm(first.points, axis=2).max(axis=1), 1, atol=1e-6)
        assert np.bincount([*first.labels, *last.labels[:5]]).tolist() == [7, 7, 7]
    assert in_order[0].labels.tolist() == sorted(in_order[0].labels) != shuffled[0].labels.tolist()


def test_normals_come_as_features_and_parts_with_their_category(tmp_path):
    settings = {"data.normals": True, "data.num_points": 90}
    splits = pcnets.load_data("shapenet_part_ssg", part_folder(tmp_path, "txt"), settings=settings)
    (batch,) = splits.test.batches(4)
    assert batch.features.shape == (4, 90, 3)
    assert (batch.labels // 2 == batch.category[:, None])[batch.mask].all()


def test_the_tiles_of_a_scan_label_each_voxel_once(tmp_path):
    settings = {"data.num_points": 256}
    test = pcnets.load_data(
        "custom_segmentation", write(tmp_path, small_surveys()), settings=settings
    ).test
    labels = np.concatenate([batch.labels[batch.mask] for batch in test.batches(4)])
    (scan,) = test.items
    assert len(labels) > len(scan.points) > 256
    assert np.bincount(labels[labels >= 0]).tolist() == scan.counts.sum(axis=0).tolist()
