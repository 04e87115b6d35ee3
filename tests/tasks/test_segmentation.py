import jax
import numpy as np
import pytest

from pcnets import Cloud
from pcnets.data import Batch, PartShapes, Scans, ScanSettings
from pcnets.data.scans.scan import preprocess
from pcnets.tasks import PartSegmentation, ScanSegmentation
from tests.helpers import labelled_shapes, on_x_axis

PARTS = "bag/0", "bag/1", "mug/2", "mug/3", *(f"van/{n}" for n in range(4, 50))


def assess_parts(categories, truths, predictions):
    split = labelled_shapes(categories, PARTS, truths, PartShapes)
    return PartSegmentation().assess(np.eye(50)[predictions], split)


def test_a_shape_is_scored_on_its_categorys_parts_alone():
    assert assess_parts([0], [[0, 0, 1, 1]], [[0, 0, 0, 0]]).metrics["instance_miou"] == 0.25


def test_instance_and_class_means_and_a_part_that_is_rightly_left_out():
    truths, predictions = [[0, 0, 1, 1], [0] * 4, [2, 2, 2, 3]], [[0] * 4, [0] * 4, [2, 2, 3, 3]]
    found, mug = assess_parts([0, 0, 1], truths, predictions), (2 / 3 + 1 / 2) / 2
    assert found.metrics == pytest.approx(
        {
            "count": 3,
            "instance_miou": (0.25 + 1 + mug) / 3,
            "class_miou": (0.625 + mug) / 2,
            "miou/bag": 0.625,
            "miou/mug": mug,
        }
    )
    assert [mistake.title for mistake in found.mistakes] == ["0: mIoU 25%", "1: mIoU 58%"]


def batch(labels, weights):
    labels = np.array(labels)
    return Batch(None, np.ones(labels.shape, bool), labels, class_weights=np.float32(weights))


def test_prediction_and_loss_stay_within_the_category():
    logits, mug = np.array([[[9.0, 0, 1, 2]]]), batch([[3]], [[0, 0, 1, 1]])
    task, chance = PartSegmentation(label_smoothing=0.2), 1 / (1 + np.exp(-1))
    np.testing.assert_allclose(task.scores(logits, mug), [[[0, 0, 1 - chance, chance]]], atol=1e-6)
    metrics = task.objective(logits, mug)
    assert metrics["loss"] == pytest.approx(-0.9 * np.log(chance) - 0.1 * np.log(1 - chance))
    assert metrics["accuracy"] == 1
    assert not jax.grad(lambda x: task.objective(x, mug)["loss"])(logits)[..., :2].any()


def test_the_loss_weighs_classes_and_leaves_out_unlabelled_points_and_padding():
    logits = np.log([[[0.5, 0.5], [0.2, 0.8], [0.01, 0.99]]] * 2)
    given = batch([[0, 1, -1], [0, 0, 0]], [[1, 3], [0, 0]])
    given.mask[1] = False
    loss = ScanSegmentation().objective(logits, given)["loss"]
    assert loss == pytest.approx(-(np.log(0.5) + 3 * np.log(0.8)) / 4)


def test_scans_sum_their_confusion_first_and_count_every_point_of_a_voxel():
    settings = ScanSettings(
        name="scans", classes={"a": 2, "b": 5, "absent": 9}, ignore=0, features=(), voxel_size=0.5,
        radius=1, num_points=16,
    )  # fmt: skip
    files = [([0, 0.01, 0.02, 5, 9], [2, 2, 2, 5, 0]), ([0, 5], [2, 5])]
    scans = [
        preprocess(Cloud(on_x_axis(*x), {"label": y}), settings, labelled=True)[0] for x, y in files
    ]
    scores = [np.eye(3)[[0, 1, 2]], np.eye(3)[[1, 1]]]
    found = ScanSegmentation().assess(
        scores, Scans(settings=settings, classes=tuple(settings.classes), items=scans, names="xy")
    )
    assert found.confusion[:2, :2].tolist() == [[3, 1], [0, 2]]
    assert (found.metrics["miou"], found.metrics["points"]) == (pytest.approx(17 / 24), 6)


def test_a_point_that_is_not_of_one_class_pays_for_that_classs_probability_alone():
    logits = np.log([[[0.5, 0.3, 0.2]] * 4], dtype=np.float32)
    labels, mask = np.array([[0, -3, -1, -3]]), np.array([[True, True, True, False]])
    batch = Batch(np.zeros((1, 4, 3)), mask, labels, class_weights=np.ones((1, 3), np.float32))
    found = ScanSegmentation().objective(logits, batch)
    assert found == pytest.approx({"loss": -np.log(0.5 * 0.7), "accuracy": 1})
