import dataclasses
import json
import shutil

import chex
import filelock
import jax
import numpy as np
import pytest
import safetensors.numpy
from orbax.checkpoint import v1 as ocp

import pcnets
from pcnets import UsageError, config
from pcnets.inference import Predictor, model_file
from tests.helpers import Pooled, class_folders


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_runs_folder(finished, data_dir):
    folder = finished.workdir
    assert json.loads((folder / "results.json").read_text()) == finished.results
    assert finished.results.keys() == {"count", "accuracy", "class_accuracy"}
    assert [line["epoch"] for line in finished.history] == [1, 2, 3, 4]
    assert finished.history[-1]["train_loss"] < finished.history[0]["train_loss"]
    assert sorted(path.name for path in (folder / "checkpoints").iterdir()) == ["12", "9"]
    assert config.load_experiment(folder / "config.toml").data.dir == str(data_dir)
    assert str(data_dir).encode() not in (folder / "model.safetensors").read_bytes()
    assert pcnets.load(finished).classes == ("flat", "long", "round")
    assert pcnets.load(finished).evaluate() == finished.results


def test_the_same_call_reports_the_finished_run_wherever_its_data_lies(
    train, finished, data_dir, tmp_path
):
    before = contents(finished.workdir)
    assert (
        train(finished.workdir, data_dir=shutil.copytree(data_dir, tmp_path / "moved")) == finished
    )
    assert contents(finished.workdir) == before


def test_another_run_is_never_overwritten(train, finished, tmp_path):
    before = contents(finished.workdir)
    with pytest.raises(
        UsageError, match=r"(?s)train\.epochs: 4 there, 5 now.*--workdir.*--init_from"
    ):
        train(finished.workdir, epochs=5)
    with pytest.raises(UsageError, match="the data is not what"):
        train(finished.workdir, data_dir=class_folders(tmp_path, seed=1))
    with (
        filelock.FileLock(finished.workdir / ".lock"),
        pytest.raises(UsageError, match="another process"),
    ):
        train(finished.workdir)
    assert contents(finished.workdir) == before


def test_a_tidied_folder_is_still_its_runs(train, finished, tmp_path):
    folder = shutil.copytree(finished.workdir, tmp_path / "run", ignore=lambda *_: ["checkpoints"])
    (folder / "results.json").unlink()
    assert train(folder).results == finished.results
    assert not (folder / "checkpoints").exists()  # It was scored, and not trained again.
    (folder / "model.safetensors").unlink()
    with pytest.raises(UsageError, match="different run"):
        train(folder, seed=7)
    (folder / "metrics.jsonl").write_text('{"epoch": ')
    with pytest.raises(UsageError, match=r"metrics\.jsonl is damaged"):
        train(folder)


def test_a_users_own_files_are_never_overwritten(train, tmp_path):
    (tmp_path / "config.toml").write_text("mine")
    with pytest.raises(UsageError, match=r"overwrite its config\.toml"):
        train(tmp_path)
    assert contents(tmp_path) == {tmp_path / "config.toml": b"mine"}


def test_one_class_is_refused(train, tmp_path):
    with pytest.raises(UsageError, match="two classes"):
        train(tmp_path / "run", data_dir=class_folders(tmp_path / "data", classes=["flat"]))


def test_divergence_stops_and_leaves_the_folder_free(train, finished, tmp_path):
    with pytest.raises(UsageError, match=r"not finite at step \d.*learning_rate"):
        train(tmp_path, {"train.learning_rate": 1e30}, model=Pooled(3))
    assert not list((tmp_path / "checkpoints").iterdir())
    assert train(tmp_path).results["count"] == 9


def test_validation_chooses_the_epoch_and_the_test_split_is_scored_once(
    train, tmp_path, monkeypatch
):
    validation_scores, test_scores, epochs = [0.6, 0.8, 0.7], [0.9, 0.5, 0.7], []

    def score(predictor, shapes):
        weights = np.array(predictor.variables["params"]["Dense_1"]["kernel"]).tobytes()
        if len(shapes) == 9:
            accuracy = test_scores[epochs.index(weights)]
        else:
            accuracy = validation_scores[len(epochs)]
            epochs.append(weights)
        return assess(predictor, shapes)._replace(metrics={"accuracy": accuracy})

    assess = Predictor.assess
    monkeypatch.setattr(Predictor, "assess", score)
    run = train(tmp_path, {"data.validation": 0.3}, epochs=3, model=Pooled(3))
    assert [line["val_accuracy"] for line in run.history] == validation_scores
    assert run.results == {"accuracy": 0.5}


@pytest.mark.filterwarnings("ignore:Sharding info not provided")
def test_without_validation_the_model_is_that_of_the_last_epoch(finished):
    with ocp.training.Checkpointer(finished.workdir / "checkpoints") as checkpoints:
        assert checkpoints.latest.step == 12
        state, _ = checkpoints.load(12)
    chex.assert_trees_all_equal(pcnets.load(finished).variables, state["variables"])


@pytest.mark.parametrize("batch_size", [2, 3, 4])
def test_three_right_and_one_wrong_are_three_quarters(finished, data_dir, tmp_path, batch_size):
    predictor = pcnets.load(finished).changed({"train.batch_size": batch_size})
    files = sorted(data_dir.glob("*/test/*"))[:4]
    labels = [each.label for each in predictor.predict(files)]
    labels[-1] = min(set(predictor.classes) - {labels[-1]})
    for number, (file, label) in enumerate(zip(files, labels, strict=True)):
        (tmp_path / label / "test").mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / label / f"test/{number}.npy")
    assert predictor.evaluate(tmp_path)["accuracy"] == 0.75


def test_init_from_keeps_all_but_the_last_layer_for_new_classes(train, finished, tmp_path):
    other = class_folders(tmp_path / "data", classes=("a", "b", "c"))
    settings = {"train.learning_rate": 1e-12, "train.freeze": ["encoder"]}
    run = train(tmp_path / "run", settings, data_dir=other, init_from=finished, seed=1)
    chex.assert_trees_all_equal(
        *(pcnets.load(each).variables["batch_stats"]["encoder"] for each in (finished, run))
    )
    old, new = (pcnets.load(each).variables["params"] for each in (finished, run))
    assert (
        np.abs(old["head"].pop("logits")["kernel"] - new["head"].pop("logits")["kernel"]).max()
        > 0.1
    )
    chex.assert_trees_all_close(new, old, atol=1e-6)
    with pytest.raises(UsageError, match=r"another network \(small\)"):
        train(tmp_path / "wrong", {"model.name": "pointnet"}, init_from=finished)


@pytest.mark.parametrize("batch_size", [2, 32])
def test_metrics_do_not_depend_on_the_batch_size(finished, data_dir, batch_size):
    predictor = pcnets.load(finished)
    resized = dataclasses.replace(
        predictor, experiment=predictor.experiment.changed({"train.batch_size": batch_size})
    )
    options = {"votes": 2, "rotated": True, "task": "retrieval"}
    assert resized.evaluate(data_dir, **options) == pytest.approx(
        predictor.evaluate(data_dir, **options)
    )


def test_evaluation_matches_classes_by_name(finished, data_dir, tmp_path):
    predictor, accuracies = pcnets.load(finished), []
    for name in predictor.classes:
        shutil.copytree(data_dir / name / "test", tmp_path / name / name / "test")
        accuracies.append(predictor.evaluate(tmp_path / name)["accuracy"])
    assert np.mean(accuracies) == pytest.approx(finished.results["class_accuracy"])
    with pytest.raises(UsageError, match="not trained on:\n  new"):
        predictor.evaluate(class_folders(tmp_path / "more", classes=("new",)))


def test_a_model_file_keeps_transposed_arrays_and_refuses_what_it_cannot_read(finished, tmp_path):
    path, predictor = tmp_path / "model.safetensors", pcnets.load(finished)
    variables = jax.tree.map(np.asfortranarray, predictor.variables)
    model_file.write(Predictor(predictor.experiment, predictor.classes, variables), path)
    chex.assert_trees_all_equal(pcnets.load(path).variables, predictor.variables)

    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UsageError, match="damaged"):
        pcnets.load(path)
    safetensors.numpy.save_file({}, path, {"pcnets": '{"format_version": 99}'})
    with pytest.raises(UsageError, match="newer pcnets"):
        pcnets.load(path)


def test_training_with_normals(train, tmp_path):
    for path in class_folders(tmp_path / "data").rglob("*.npy"):
        points = np.load(path)
        np.save(path, np.hstack([points, points / np.linalg.norm(points, axis=1, keepdims=True)]))
    options = {"data_dir": tmp_path / "data", "epochs": 1, "model": Pooled(3)}
    run = train(tmp_path / "run", {"data.normals": True}, **options)
    assert len(pcnets.load(run).variables["params"]["Dense_0"]["kernel"]) == 6


@pytest.mark.release
def test_input_dropout_keeps_accuracy_on_sparse_clouds(tmp_path):
    settings = {"augment.input_dropout": 0.875, "train.epochs": 30}
    run = pcnets.train("shapes", workdir=tmp_path, settings=settings)
    assert run.results["accuracy"] > 0.95
    assert pcnets.load(run).evaluate(num_points=64)["accuracy"] > run.results["accuracy"] - 0.1
