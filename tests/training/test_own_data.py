"""Arrays in memory, a module of the user's own, real size and any orientation."""

import flax.linen as nn
import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from tests.helpers import STAND_IN, Pooled, class_folders, random_clouds, two_kinds


class PerPoint(nn.Module):
    @nn.compact
    def __call__(self, points, features=None, mask=None, *, train=False):
        return nn.Dense(2)(features)


def test_a_module_of_ones_own_trains_resumes_and_predicts(tmp_path):
    def train(model):
        arrays = two_kinds()
        return pcnets.train(
            "custom_classification",
            model=model,
            data=arrays,
            workdir=tmp_path,
            epochs=2,
            settings=STAND_IN,
        )

    with pytest.raises(UsageError, match=r"logits of shape \(16, 2\)"):
        train(Pooled(5))
    run = train(Pooled())
    assert run.results["accuracy"] == 1 and train(Pooled()) == run
    flat = random_clouds(99, 3, seed=1) * [5, 5, 0.5]
    assert (
        pcnets.load(run).predict(flat).label
        == pcnets.load(tmp_path, model=Pooled()).predict(flat).label
        == "1"
    )
    with pytest.raises(UsageError, match=r"your own Pooled.*model="):
        pcnets.load(tmp_path).predict(flat)
    with pytest.raises(UsageError, match=r"different run:\n  model\.module"):
        train(Pooled(3))
    with pytest.raises(UsageError, match="must take"):
        train(nn.Dense(2))


def test_scans_in_memory_without_features(tmp_path):
    clouds = random_clouds(4, 900, 3)
    labels = np.where(clouds[..., 2] > 0, 70_000_000_000, 3)
    settings = {"train.learning_rate": 0.3, "data.radius": 0.3}
    run = pcnets.train(
        "custom_segmentation",
        model=PerPoint(),
        data=(clouds, labels),
        workdir=tmp_path,
        epochs=1,
        settings=settings,
    )
    assert run.results["miou"] > 0.8
    assert set(pcnets.load(run).predict(clouds[0, :20]).labels) <= {3, 70_000_000_000}


@pytest.mark.parametrize("keep_size", [True, False])
def test_classes_that_differ_only_in_size(tmp_path, keep_size):
    settings = STAND_IN | {
        "train.learning_rate": 0.03,
        "data.keep_size": keep_size,
        "data.test": 0.5,
    }
    arrays = two_kinds(1.3, 120)
    run = pcnets.train(
        "custom_classification",
        model=Pooled(),
        data=arrays,
        workdir=tmp_path,
        epochs=1,
        settings=settings,
    )
    assert (run.results["accuracy"] > 0.95) if keep_size else (run.results["accuracy"] < 0.7)


@pytest.mark.release
def test_only_orientation_any_holds_up_on_rotated_shapes(tmp_path):
    def loss(orientation):
        settings = {
            "data.orientation": orientation,
            "augment.rotation": "none",
            "evaluate.votes": 4,
        }
        run = pcnets.train("shapes", workdir=tmp_path / orientation, settings=settings)
        assert run.results["accuracy"] > 0.9
        return run.results["accuracy"] - pcnets.load(run).evaluate(rotated=True)["accuracy"]

    assert loss("any") < 0.05 < 0.2 < loss("upright")


def test_a_final_run_trains_on_the_val_split_too(tmp_path):
    class_folders(tmp_path, {"train": 4, "val": 2, "test": 1})
    apart, together = (
        pcnets.load_data(
            "custom_classification", data_dir=tmp_path, settings={"data.train_on_val": merged}
        )
        for merged in (False, True)
    )
    assert together.val is None
    assert together.train.names == [*apart.train.names, *apart.val.names]
    assert together.train.labels.tolist() == [*apart.train.labels, *apart.val.labels]
