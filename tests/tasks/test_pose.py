import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pcnets.data import Batch, transforms
from pcnets.tasks import Pose
from tests.helpers import labelled_shapes

TURNS = Rotation.random(20, rng=0)
BATCH = Batch(
    np.zeros((20, 1, 3)), np.ones((20, 1), bool), np.zeros(20, int), rotation=TURNS.as_matrix()
)


def perfect_outputs():
    cube = Rotation.from_matrix(transforms.cube_rotations())
    tilts = np.array([(turn * cube.inv()).as_rotvec() for turn in TURNS])
    angles = np.linalg.norm(tilts, axis=2)
    anchors = 30 * (angles == angles.min(axis=1, keepdims=True))
    return np.hstack([anchors, 4 * tilts.reshape(20, -1), np.zeros((20, 2))]).astype(np.float32)


def test_the_right_rotation_leaves_only_the_loss_of_the_class():
    objective, outputs = jax.jit(Pose().objective), perfect_outputs()
    assert objective(outputs, BATCH)["loss"] == pytest.approx(np.log(2), abs=1e-3)
    assert objective(outputs[::-1], BATCH)["loss"] > 30


def test_the_shares_that_are_upright_and_aligned():
    outputs = perfect_outputs()
    quarter_turn, on_its_side = transforms.cube_rotations()[[1, 8]]
    rotations = TURNS.as_matrix() @ np.array([np.eye(3)] * 10 + [quarter_turn, on_its_side] * 5)
    scores = jax.jit(Pose().scores)(outputs, BATCH._replace(rotation=rotations))
    metrics = Pose().assess(zip(*scores, strict=True), labelled_shapes([0] * 20, "ab")).metrics
    assert (metrics["upright"], metrics["aligned"]) == (0.75, 0.5)
