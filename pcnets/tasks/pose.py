"""How a shape has been rotated from the pose that its data set gives it."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, override

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from pcnets._base.settings import section
from pcnets.data import Batch, Input, Shapes
from pcnets.data.transforms import cube_rotations, rotations_about
from pcnets.tasks.assessment import Assessment
from pcnets.tasks.base import Metrics, Task
from pcnets.tasks.classification import Classification
from pcnets.tasks.results import Prediction

ANCHORS, HEADINGS = 24, 4
_TILT_WEIGHT = 4.0  # For each radian, beside the cross-entropies.
_TOLERANCE = np.radians(15)
_NAMING = Classification(label_smoothing=0.1)


class PoseOutputs(NamedTuple):
    """A rotation as one of the 24 `cube_rotations`, its anchor, followed by a tilt.

    A symmetric shape fits several anchors, which a single estimate of the rotation would average.

    Attributes:
        anchors: A logit for each anchor.
        tilts: For each anchor, the rotation vector that follows it.
        classes: A logit for each class.
    """

    anchors: Float[Array, "b 24"]
    tilts: Float[Array, "b 24 3"]
    classes: Float[Array, "b classes"]

    @classmethod
    def of(cls, outputs: Float[Array, "b outputs"]) -> PoseOutputs:
        anchors, tilts, classes = jnp.split(outputs, [ANCHORS, 4 * ANCHORS], axis=-1)
        return cls(anchors, tilts.reshape(-1, ANCHORS, 3) / _TILT_WEIGHT, classes)

    def rotations(self, anchors: Int[Array, " b"]) -> Float[Array, "b 3 3"]:
        """Returns the estimate of each shape's rotation, given its anchor."""
        tilts = rotations_about(of_anchor(self.tilts, anchors))
        return jnp.matmul(tilts, jnp.asarray(cube_rotations())[anchors], precision="highest")


@section
class Pose(Task[Shapes]):
    """Finds each shape's rotation, and its class, which teaches it what stands how."""

    name: str = "pose"

    kind = Shapes
    headline = "upright"
    score_names = "probabilities", "rotation"

    @override
    def num_outputs(self, classes: int) -> int:
        return 4 * ANCHORS + classes

    @override
    def objective(self, outputs: Array, batch: Batch) -> Metrics:
        """Returns the sum of the losses of the anchor, its up axis, its tilt and the class."""
        pose, (anchors, tilts) = PoseOutputs.of(outputs), _anchored(_rotations(batch))
        by_anchor = jax.nn.log_softmax(pose.anchors)
        by_axis = jax.nn.logsumexp(by_anchor.reshape(len(anchors), -1, HEADINGS), axis=2)
        losses = _TILT_WEIGHT * jnp.abs(of_anchor(pose.tilts, anchors) - tilts).sum(axis=1)
        losses -= of_anchor(by_anchor, anchors) + of_anchor(by_axis, anchors // HEADINGS)
        naming = _NAMING.objective(pose.classes, batch)
        return {
            "loss": jnp.mean(losses, where=batch.real) + naming["loss"],
            "up_axis": jnp.mean(by_axis.argmax(axis=1) == anchors // HEADINGS, where=batch.real),
            "accuracy": naming["accuracy"],
        }

    @override
    def scores(self, outputs: Array, batch: Batch) -> tuple[Array, Array]:
        """Returns each class's probability, and the estimate's inverse after any known rotation."""
        pose = PoseOutputs.of(outputs)
        left = pose.rotations(pose.anchors.argmax(axis=1)).mT @ _rotations(batch)
        return jax.nn.softmax(pose.classes), left

    @override
    def result(self, scores: Any, given: Input, split: Shapes) -> Prediction:
        return _NAMING.result(scores[0], given, split)

    @override
    def assess(self, scores: Iterable[Any], split: Shapes) -> Assessment:
        """Adds the shares of shapes whose up axis, and whose whole pose, is within 15°."""
        probabilities, left = map(np.array, zip(*scores, strict=True))
        named, least = _NAMING.assess(probabilities, split), np.cos(_TOLERANCE)
        shares = {
            "upright": float(np.mean(left[:, 2, 2] > least)),
            "aligned": float(np.mean(np.trace(left, axis1=1, axis2=2) > 1 + 2 * least)),
        }
        return named._replace(metrics=named.metrics | shares)


def _rotations(batch: Batch) -> Float[Array, "b 3 3"]:
    unturned = jnp.tile(jnp.eye(3, dtype=jnp.float32), (len(batch.mask), 1, 1))
    return unturned if batch.rotation is None else jnp.asarray(batch.rotation)


def _anchored(rotations: Float[Array, "b 3 3"]) -> tuple[Int[Array, " b"], Float[Array, "b 3"]]:
    """Returns each rotation's nearest anchor, and the tilt that follows it."""
    cube = jnp.asarray(cube_rotations())
    anchors = (rotations[:, None] * cube).sum(axis=(2, 3)).argmax(axis=1)
    rest = jnp.matmul(rotations, cube[anchors].mT, precision="highest")
    sines = (rest - rest.mT)[:, [2, 0, 1], [1, 2, 0]] / 2  # Along the axis. The angle is under 63°.
    angles = jnp.arcsin(jnp.linalg.norm(sines, axis=1, keepdims=True))
    return anchors, sines / jnp.sinc(angles / np.pi)


def of_anchor(values: Array, anchors: Int[Array, " b"]) -> Array:
    """Takes one entry along the second axis for each shape."""
    return jax.vmap(operator.getitem)(values, anchors)
