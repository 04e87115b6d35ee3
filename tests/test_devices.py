import jax
import numpy as np
import pytest

from pcnets import config, data
from pcnets.training.step import Learner
from tests.helpers import run_python

SCANS = {"data.num_points": 1024, "data.features": ["normals"], "data.feature_means": []}


def test_on_four_cpu_devices():
    environment = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    assert " passed" in run_python("-m", "pytest", "-x", "tests/four_devices.py", **environment)


@pytest.mark.parametrize("name", config.shipped())
def test_every_training_step_lowers_for_accelerators_without_cpu_kernels(name):
    experiment = config.load_experiment(name, SCANS if name == "custom_segmentation" else {})
    learner = Learner(experiment, config.create_model(experiment, num_classes=5), 10)
    batch = data.blank_batch(experiment.data, 2, 5)
    state = jax.eval_shape(learner.initial_state, batch)
    traced = Learner.step.trace(learner, state, batch, np.int32(0))
    for platform in ("cuda", "tpu"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "dot_general" in program
        assert "@pcnets_" not in program and "callback" not in program
