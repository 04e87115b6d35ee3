import csv
import json
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest

import pcnets
from pcnets import UsageError, cli
from pcnets.data import Batch, TargetShapes
from pcnets.tasks import Regression
from tests.data.test_targets import box_folder, boxes
from tests.helpers import STAND_IN, labelled_shapes


def shapes_with(*columns):
    return labelled_shapes(np.array(columns, float).T, "ab"[: len(columns)], kind=TargetShapes)


def test_metrics_are_in_each_targets_units():
    estimates = np.array([[1, 10], [2, 20], [5, 30]])
    metrics = Regression().assess(estimates, shapes_with([1, 2, 3], [10, 20, 30])).metrics
    rmse = np.sqrt(4 / 3)
    expected = {"r2/a": -1, "r2/b": 1, "r2": 0, "rmse/a": rmse, "rmse/b": 0, "count": 3}
    assert metrics == pytest.approx(expected | {"rmse": rmse / np.sqrt(2)})


def test_a_skewed_positive_target_is_learnt_as_a_logarithm_and_given_back_in_its_units():
    train = shapes_with([1, 10, 100], [-1, 0, 7])
    task = Regression().fitted_to(train)
    assert task.logarithmic == (True, False)
    outputs = np.array([[0, 0], [np.log(10) / task.scales[0], 5 / task.scales[1]], [9, 9]])
    batch = Batch(None, np.array([[True], [True], [False]]), np.array([[10, 2], [100, 7], [0, 0]]))
    np.testing.assert_allclose(task.scores(outputs, batch)[:2], batch.labels[:2], rtol=1e-5)
    assert task.objective(outputs, batch)["loss"] == pytest.approx(0, abs=1e-9)


def test_a_users_loss_sees_real_units_and_what_it_makes_of_padding_does_not_count():
    def loss(outputs):
        relative = lambda estimates, targets: abs(estimates - targets) / targets  # noqa: E731
        batch = Batch(None, np.array([[True], [False]]), np.array([[8.0], [0]]))
        task = Regression(logarithmic=[False], means=[6], scales=[2])
        return task.objective_with(relative, outputs, batch)["loss"]

    value, gradient = jax.jit(jax.value_and_grad(loss))(np.zeros((2, 1)))
    assert value == 0.25 and gradient.tolist() == [[-0.25], [0]]


def test_a_target_that_never_changes_is_refused():
    with pytest.raises(UsageError, match="b is the same"):
        Regression().fitted_to(shapes_with([1, 2], [3, 3]))


class Extents(nn.Module):
    @nn.compact
    def __call__(self, points, features=None, mask=None, *, train=False):
        sides = (
            jax.numpy.log(jax.numpy.ptp(points, axis=1) + 1e-3)
            + features[:, 0]
            - jax.numpy.log(points.var(axis=1).sum(1, keepdims=True) + 1e-3) / 2
        )
        return nn.Dense(1)(sides)


def build(sizes):
    return Extents()


def test_a_run_from_its_folder_to_its_report_and_its_predictions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    settings = STAND_IN | {
        "model.name": f"{__name__}:build",
        "train.learning_rate": 0.1,
        "data.feature_scales": [1],
        "data.feature_means": [0],
    }
    settings |= {"data.orientation": "aligned"}
    run = pcnets.train(
        "custom_regression",
        data_dir=box_folder(tmp_path / "boxes", 30),
        settings=settings,
        epochs=1,
    )
    assert run.results["r2"] > 0.9
    page = (run.workdir / "report.html").read_text()
    assert (
        f"<td>mass</td><td>{run.results['r2']:.4g}</td><td>{run.results['rmse']:.4g}</td>" in page
    )

    meshes, masses = boxes(30)
    estimate = pcnets.load(run).predict(meshes[0])
    assert estimate["mass"] == pytest.approx(masses[0], rel=0.2)
    assert estimate._repr_png_().startswith(b"\x89PNG")
    flags = f"--model={run.workdir}", "--trust_code"
    assert cli.main(["predict", *flags, "boxes/box_0.off", "--json", "--out=out"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == {"file": "boxes/box_0.off", "mass": pytest.approx(estimate["mass"], rel=0.01)}
    (row,) = csv.DictReader(Path("out/predictions.csv").read_text().splitlines())
    assert float(row["mass"]) == pytest.approx(printed["mass"], rel=1e-5)
    assert cli.main(["evaluate", *flags]) == 0
    assert f"{run.results['rmse']:.4g}\n" in capsys.readouterr().out


@pytest.mark.release
def test_the_defaults_learn_the_mass_of_150_boxes(tmp_path):
    run = pcnets.train(
        "custom_regression", data_dir=box_folder(tmp_path / "boxes", 150), workdir=tmp_path / "run"
    )
    assert run.results["r2"] > 0.9
