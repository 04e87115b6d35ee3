import itertools
import math
import tracemalloc

import jax
import numpy as np
import pytest

import pcnets
from pcnets.data import Batch
from pcnets.tasks import Retrieval, pair_losses, shrec_metrics
from tests.helpers import labelled_shapes, random_clouds


def at_angles(*degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def pairs_of(descriptors, labels):
    """With a padding cloud of class 0 added."""
    real = np.arange(len(labels) + 1) < len(labels)
    return pair_losses.Pairs.of(np.vstack([descriptors, descriptors[:1]]), [*labels, 0], real)


def test_losses_of_three_descriptors_worked_by_hand():
    """The positive pair has cosine 0, and the negative ones have 1/2 and -sqrt(3)/2."""
    pairs = pairs_of(at_angles(0, 90, -60), [0, 0, 1])
    at_least_zero = (1 + (1 - math.sqrt(3) / 2)) / 2  # The negatives' mass on the nodes 0 and 1.
    assert pair_losses.histogram(pairs, 3) == pytest.approx(at_least_zero, abs=1e-6)
    assert pair_losses.contrastive(pairs, 1.5) == pytest.approx((2 + 0.5**2 / 2) / 2, abs=1e-6)
    assert pair_losses.triplet(pairs, 0.2) == pytest.approx((2 - 1 + 0.2) / 2, abs=1e-6)


def test_a_fine_histogram_counts_the_pairs_that_are_out_of_order():
    descriptors, labels = (
        at_angles(*np.random.default_rng(0).uniform(0, 360, 12)),
        np.arange(12) % 3,
    )
    cosines = {True: [], False: []}
    for i, j in itertools.combinations(range(12), 2):
        cosines[labels[i] == labels[j]].append(descriptors[i] @ descriptors[j])
    expected = np.mean([no > yes for yes in cosines[True] for no in cosines[False]])
    assert pair_losses.histogram(pairs_of(descriptors, labels), 100_001) == pytest.approx(
        expected, abs=3e-3
    )


@pytest.mark.parametrize("loss", ["histogram", "contrastive", "triplet"])
def test_gradients_are_finite_on_duplicates_and_the_last_layer_does_not_shape_descriptors(loss):
    model = pcnets.create_model("shapes", num_classes=2, settings={"model.name": "pointnet"})
    points = random_clouds(3, 8, 3)[[0, 0, 1, 2]]
    batch = Batch(points, np.ones((4, 8), bool), np.array([0, 1, 1, 0]))
    variables = jax.jit(model.init)(jax.random.key(0), points)

    def metrics(params):
        return Retrieval(loss=loss).objective(
            model.apply(variables | {"params": params}, points, method="embed"), batch
        )

    gradients = jax.jit(jax.jacrev(metrics))(variables["params"])
    assert np.abs(gradients["loss"]["head"]["logits"]["kernel"]).max() > 0
    for whole, pair in zip(
        *(jax.tree.leaves(gradients[name]["encoder"]) for name in ("loss", "pair_loss")),
        strict=True,
    ):
        assert np.isfinite(whole).all() and whole.any()
        np.testing.assert_allclose(whole, pair, atol=1e-6)


def test_metrics_of_five_shapes_worked_by_hand():
    labels, sublabels = np.array([0, 1, 0, 0, 1]), np.array([7, -1, -1, 8, -1])
    descriptors, predicted = 3 * at_angles(0, 10, 30, 70, 180), np.array([0, 0, 0, 0, 1])
    by_query = shrec_metrics.by_query(descriptors, predicted, labels, sublabels)

    # Shape 0 gets [0, 1, 2, 3], with gains [3, 0, 2, 1]. Shape 4 gets itself alone.
    ndcg = (3 + 2 / math.log2(3)) / (3 + 2 + 1 / math.log2(3))
    first, last = [3 / 4, 1, 6 / 7, (1 + 2 / 3 + 3 / 4) / 3, ndcg], [1, 1 / 2, 2 / 3, 1 / 2, 1 / 2]
    np.testing.assert_allclose(
        [values[[0, 4]] for values in by_query.values()], np.transpose([first, last])
    )

    shapes = labelled_shapes(labels, "ab", sublabels=sublabels)
    metrics = (
        Retrieval().assess(zip(descriptors, np.eye(2)[predicted], strict=True), shapes).metrics
    )
    assert metrics["precision"] == pytest.approx((3 * 3 / 4 + 1 / 4 + 1) / 5)
    assert metrics["macro_precision"] == pytest.approx((3 / 4 + (1 / 4 + 1) / 2) / 2)


def test_a_large_gallery_in_little_memory_with_lists_cut_at_a_thousand():
    labels = np.arange(8000) % 4
    tracemalloc.start()
    by_query = shrec_metrics.by_query(
        np.eye(4, dtype=np.float32)[labels], labels, labels, np.full(8000, -1)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(list(by_query.values()), 1)
    assert peak < 8000 * 8000 * 4 / 8
