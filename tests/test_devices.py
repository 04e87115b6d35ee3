import re

import jax
import pytest

import pcnets
from pcnets import config
from pcnets.training import loop
from tests.helpers import TINY, class_folders, run_python, traced_step

SCANS = {"data.num_points": 1024, "data.features": ["normals"], "data.feature_means": []}


@pytest.mark.slow
def test_on_four_cpu_devices():
    environment = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    assert " passed" in run_python("-m", "pytest", "-x", "tests/four_devices.py", **environment)


@pytest.mark.parametrize("name", config.shipped())
def test_every_training_step_lowers_for_accelerators_without_cpu_kernels(name):
    experiment = config.load_experiment(name, SCANS if name == "custom_segmentation" else {})
    traced = traced_step(experiment, 2, 5)
    for platform in ("cuda", "tpu"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "dot_general" in program
        assert "@pcnets_" not in program and "callback" not in program


@pytest.mark.parametrize("name", ["shapes", "modelnet40_kdnet", "shapenet_part_ssg"])
def test_bfloat16_reaches_the_products_and_neither_the_geometry_nor_the_state(name):
    experiment = config.load_experiment(name, {"train.precision": "bfloat16"})
    lowered = traced_step(experiment, 2, 5).lower(lowering_platforms=("cuda",))
    assert re.search(r"dot_general.*bf16>", lowered.as_text())
    assert not re.search(r"(sort|while|top_k|rsqrt).*bf16>", lowered.as_text())
    assert {leaf.dtype.name for leaf in jax.tree.leaves(lowered.out_info)} == {"float32", "int32"}


@pytest.mark.slow
def test_bfloat16_learns_as_float32_does(tmp_path):
    def losses(precision):
        settings = TINY | {"train.precision": precision}
        with pcnets.ops.pure():
            run = pcnets.train(
                data_dir=tmp_path / "data", workdir=tmp_path / precision, settings=settings
            )
        return [line["train_loss"] for line in run.history]

    class_folders(tmp_path / "data")
    rough, exact = losses("bfloat16"), losses("float32")
    assert rough != exact and rough == pytest.approx(exact, rel=0.1)


def test_preparing_many_steps_at_once_changes_nothing(tmp_path, monkeypatch):
    def losses(steps):
        monkeypatch.setattr(loop, "steps_at_once", lambda *_: steps)
        settings = TINY | {"train.epochs": 2}
        run = pcnets.train(
            data_dir=tmp_path / "data", workdir=tmp_path / str(steps), settings=settings
        )
        return [line["train_loss"] for line in run.history]

    class_folders(tmp_path / "data")
    assert losses(4) == pytest.approx(losses(1), rel=1e-3)
