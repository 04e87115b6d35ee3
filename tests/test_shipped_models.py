import shutil

import chex
import jax
import numpy as np
import pytest

import pcnets
from pcnets import UsageError, cli, config
from pcnets.inference.model_file import read_header
from pcnets.training.transfer import transferred
from tests.helpers import ROOT, TINY, class_folders, random_clouds

MODELS = config.shipped_models()
AFTER_THIN = {
    "train.epochs": 1,
    "train.learning_rate": 2e-4,
    "train.warmup": 0.1,
    "augment.shift": 0.1,
}
FOLDERS = {
    "modelnet10": "modelnet40",
    "shapenet_part_categories": "shapenet_part",
    "scans": "airborne",
}
SECOND_STAGES = {
    "modelnet40_lite": {"train.learning_rate": 1.5e-3},
    "shapenet_part_lite": {"train.epochs": 42, "data.drop_strays": False},
    "shapenet_part_kdnet": {"data.drop_strays": False},
    "modelnet40_pose": {
        "train.epochs": 30,
        "train.min_epoch_steps": 370,
        "train.batch_size": 256,
        "train.seed": 1,
        "train.precision": "bfloat16",
    },
    "airborne": {"train.precision": "bfloat16"},
    "modelnet40_ssg": AFTER_THIN,
    "modelnet40_msg": AFTER_THIN,
}


def test_the_weights_stay_under_60_mb():
    assert 0 < sum(path.stat().st_size for path in MODELS.values()) < 60e6


@pytest.mark.parametrize("name", MODELS)
def test_a_model_has_its_experiments_recipe_and_the_score_that_is_documented(name, capsys):
    predictor, experiment = pcnets.load(name), config.load_experiment(name, SECOND_STAGES.get(name))
    given = experiment.settings().keys() - {"task.temperature"}
    derived = {k: v for k, v in predictor.experiment.settings().items() if k not in given}
    assert predictor.experiment == experiment.changed(derived).without_paths()
    blank = predictor.experiment.empty_split(predictor.classes).blank_batch(1)
    fresh = jax.eval_shape(
        pcnets.create_model(name).init, jax.random.key(0), blank.points, blank.features
    )
    chex.assert_trees_all_equal_shapes_and_dtypes(predictor.variables, fresh)

    score = f"{100 * read_header(MODELS[name]).results[experiment.task.headline]:.1f}"
    lines = (ROOT / "docs/models.md").read_text("utf-8").splitlines()
    assert f"**{score}**" in next(line for line in lines if line.startswith(f"| `{name}`"))
    assert cli.main(["list"]) == 0
    assert [name, f"{score}%"] in [line.split()[:2] for line in capsys.readouterr().out.split("\n")]


@pytest.mark.release
@pytest.mark.parametrize("name", MODELS)
def test_evaluation_reproduces_the_recorded_scores(name, real_data):
    predictor = pcnets.load(name)
    own = predictor.experiment.data.name
    folder = real_data(FOLDERS.get(own, own))
    results, recorded = predictor.evaluate(folder), read_header(MODELS[name]).results
    for metric in ("count", predictor.experiment.task.headline):
        assert results[metric] == pytest.approx(recorded[metric], abs=0.0012)


@pytest.mark.slow
def test_the_lite_model_names_raw_meshes(real_data):
    meshes = sorted(real_data("modelnet10_meshes").glob("*/test/*.off"))
    results = pcnets.load("modelnet40_lite").predict(meshes)
    right = [each.label == path.parts[-3] for each, path in zip(results, meshes, strict=True)]
    assert len(right) == 100 and np.mean(right) >= 0.87


def test_a_name_is_never_mistaken_for_a_run_or_a_run_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="Did you mean modelnet40_lite"):
        pcnets.load("modelnet40_light")
    (tmp_path / "modelnet40_lite").mkdir()
    shutil.copy(MODELS["shapenet_part_lite"], "modelnet40_lite/model.safetensors")
    with pytest.raises(UsageError, match=r"both.*\./modelnet40_lite"):
        pcnets.load("modelnet40_lite")
    assert pcnets.load("./modelnet40_lite").experiment.name == "shapenet_part_lite"


@pytest.mark.slow
def test_fine_tuning_from_a_name_and_packing_the_result(tmp_path):
    run = pcnets.train(
        "custom_classification",
        data_dir=class_folders(tmp_path / "data"),
        workdir=tmp_path / "run",
        init_from="modelnet40_lite",
        settings=TINY | {"train.min_epoch_steps": 1, "train.learning_rate": 1e-9},
    )
    whole, path = pcnets.load(run), tmp_path / "packed.safetensors"
    chex.assert_trees_all_close(
        whole.variables["params"]["encoder"],
        pcnets.load("modelnet40_lite").variables["params"]["encoder"],
        atol=1e-6,
    )

    results, packed = pcnets.pack(whole, path), pcnets.load(path)
    assert results == read_header(path).results == packed.evaluate(tmp_path / "data")
    assert path.stat().st_size < 0.55 * (run.workdir / "model.safetensors").stat().st_size
    chex.assert_trees_all_equal(packed.variables["batch_stats"], whole.variables["batch_stats"])
    cloud = random_clouds(40, 3)
    assert packed.predict(cloud).probabilities == pytest.approx(
        whole.predict(cloud).probabilities, abs=0.01
    )
    with pytest.raises(UsageError, match="--overwrite"):
        pcnets.pack(whole, path)


def test_a_model_that_reads_the_size_can_start_from_one_that_does_not():
    model, points = pcnets.create_model("custom_regression", num_classes=1), random_clouds(1, 16, 3)
    fresh = jax.eval_shape(model.init, jax.random.key(0), points, points[..., :1])
    variables = transferred(fresh, ("mass",), pcnets.load("modelnet40_lite"), "it")
    chex.assert_trees_all_equal_shapes(variables, fresh)
    kernel = variables["params"]["encoder"]["levels_0"]["scale_0"]["layer_0"]["kernel"]
    assert kernel[:3].all() and not kernel[3].any()
