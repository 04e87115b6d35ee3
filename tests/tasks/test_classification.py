import numpy as np
import pytest

from pcnets.data import Batch
from pcnets.tasks import Classification
from tests.helpers import labelled_shapes


def batch(labels, size):
    """Labelled clouds, then padding of class 0."""
    mask = np.arange(size)[:, None] < len(labels)
    return Batch(np.zeros((size, 1, 3)), mask, np.pad(labels, (0, size - len(labels))))


def test_metrics_count_every_shape_once():
    shapes = labelled_shapes([0, 0, 0, 2], "abc")
    metrics = Classification().assess(np.eye(3)[[0, 0, 0, 1]], shapes).metrics
    assert metrics == {"count": 4, "accuracy": 0.75, "class_accuracy": 0.5}


def test_the_loss_smooths_labels_and_leaves_out_padding():
    logits = np.log([[0.25, 0.75], [0.01, 0.99]])
    metrics = Classification(label_smoothing=0.2).objective(logits, batch([1], 2))
    assert metrics["loss"] == pytest.approx(-0.1 * np.log(0.25) - 0.9 * np.log(0.75))
    assert metrics["accuracy"] == 1
