import numpy as np
import pytest

from pcnets.data import Batch
from pcnets.tasks import Classification


def batch(labels, size):
    """Labelled clouds, then filler of class 0."""
    mask = np.arange(size)[:, None] < len(labels)
    return Batch(np.zeros((size, 1, 3)), mask, np.pad(labels, (0, size - len(labels))))


@pytest.mark.parametrize("size", [1, 3, 8])
def test_metrics_come_from_totals_at_any_batch_size(size):
    labels, predicted = np.array([0, 0, 0, 2]), np.array([0, 0, 0, 1])
    scored = [
        (np.eye(3)[batch(predicted[i : i + size], size).labels], batch(labels[i : i + size], size))
        for i in range(0, 4, size)
    ]
    assert Classification().metrics(scored) == {"count": 4, "accuracy": 0.75, "class_accuracy": 0.5}


def test_the_loss_smooths_labels_and_leaves_out_filler():
    logits = np.log([[0.25, 0.75], [0.01, 0.99]])
    figures = Classification(label_smoothing=0.2).loss(logits, batch([1], 2))
    assert figures["loss"] == pytest.approx(-0.1 * np.log(0.25) - 0.9 * np.log(0.75))
    assert figures["accuracy"] == 1
