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


def in_ci(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize(
    "name",
    [
        "shapes",
        *in_ci("mnist_kdnet", "custom_segmentation"),
        *in_ci("modelnet40_pointnet", "modelnet40_msg_dilated", "modelnet40_mrg"),
        *in_ci("shapenet_part_msg", "shapenet_part_kdnet", "shrec16_retrieval_rotated"),
    ],
)
def test_each_architecture_lowers_for_accelerators_with_bfloat16_in_its_products_alone(name):
    settings = {"train.precision": "bfloat16"} | (SCANS if name == "custom_segmentation" else {})
    traced = traced_step(config.load_experiment(name, settings), 2, 5)
    for platform in ("cuda", "tpu"):
        lowered = traced.lower(lowering_platforms=(platform,))
        program = lowered.as_text()
        assert "@pcnets_" not in program and "callback" not in program
        assert re.search(r"dot_general.*bf16>", program)
        assert not re.search(r"(sort|while|top_k|rsqrt).*bf16>", program)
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


@pytest.mark.slow
def test_preparing_many_steps_at_once_changes_nothing(tmp_path, monkeypatch):
    def losses(steps):
        monkeypatch.setattr(loop, "steps_at_once", lambda *_: steps)
        run = pcnets.train(data_dir=tmp_path / "data", workdir=tmp_path / str(steps), settings=TINY)
        return [line["train_loss"] for line in run.history]

    class_folders(tmp_path / "data")
    # The two round differently, which Adam's first steps amplify.
    assert losses(4)[:2] == pytest.approx(losses(1)[:2], rel=5e-3)
