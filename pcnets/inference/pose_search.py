"""Finds each shape's rotation by showing it to a pose network several times."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pcnets._base.fingerprint import ComparedByContent
from pcnets.data import Batch
from pcnets.data.strays import without_strays
from pcnets.data.transforms import cube_rotations, normalize, rotate, rotations_about
from pcnets.tasks.pose import ANCHORS, HEADINGS, PoseOutputs, of_anchor

type Rotations = Float[Array, "b 3 3"]

_VIEWS = 0, 9, 18, 7, 12  # Of `cube_rotations`. The network errs differently in each.
_SHARP_TILT = 0.25  # In radians. A view that is further off the axes counts for less.
_NEAR = np.cos(np.radians(12))
# The log odds that a file has the expected up axis, the other usual one, and the expected heading.
_GIVEN_UP, _OTHER_UP, _GIVEN_HEADING = 3.0, 2.0, 1.5


class _Belief(NamedTuple):
    """A shape's three axes, and weighted sums of the logs of which is which and of its class."""

    axes: Rotations
    anchors: Float[Array, "b 24"]
    classes: Float[Array, "b classes"]
    weight: Float[Array, "b 1"]


@dataclasses.dataclass(frozen=True, eq=False)
class PoseSearch(ComparedByContent):
    """Turns a frame toward each shape's axes view by view, and then decides which axis is which.

    Attributes:
        model: A network that was trained for the task `pose`.
        is_upright: Whether z is known to point up.
    """

    model: nn.Module
    is_upright: bool

    @functools.partial(jax.jit, static_argnums=0)
    def scores(self, variables: Any, batch: Batch, *_: None) -> tuple[Rotations, Array]:
        """Returns the rotation that each shape has been given, and its class probabilities."""
        batch = normalize(without_strays(batch), "ball")
        geometry = self.model.geometry(batch.points, mask=batch.mask)  # No rotation changes it.

        def outputs(batch: Batch) -> Any:
            return self.model.apply(variables, batch.points, geometry=geometry)

        def look(belief: _Belief, view: tuple[Array, Array]) -> tuple[_Belief, None]:
            turn, places = view
            seen = PoseOutputs.of(outputs(rotate(batch, turn @ belief.axes.mT)))
            seen = seen._replace(
                anchors=seen.anchors[:, places], tilts=seen.tilts[:, places] @ turn
            )
            return self._updated(belief, seen), None

        size, cube = len(batch.mask), cube_rotations()
        classes = variables["params"]["head"]["logits"]["bias"].size - 4 * ANCHORS
        sums = (jnp.zeros((size, width), jnp.float32) for width in (ANCHORS, classes, 1))
        views = cube[list(_VIEWS)]
        # Where each anchor is among the outputs for a view.
        places = np.einsum("vij,ajk,bik->vab", views, cube, cube).argmax(axis=2)
        with jax.default_matmul_precision("highest"):
            start = _Belief(jnp.tile(cube[0], (size, 1, 1)), *sums)
            belief = jax.lax.scan(look, start, (views, places))[0]
            return _decided(belief), jax.nn.softmax(belief.classes / belief.weight)

    def _updated(self, belief: _Belief, seen: PoseOutputs) -> _Belief:
        anchors = jax.nn.log_softmax(seen.anchors)
        if self.is_upright:
            anchors = jnp.where(jnp.arange(ANCHORS) < HEADINGS, anchors, -jnp.inf)
        tilts = of_anchor(seen.tilts, (belief.anchors + anchors).argmax(axis=1))
        tilts *= jnp.array([0, 0, 1]) if self.is_upright else 1
        weight = 1 / (1 + jnp.square(tilts / _SHARP_TILT).sum(axis=1, keepdims=True))
        return _Belief(
            belief.axes @ rotations_about(tilts),
            belief.anchors + weight * anchors,
            belief.classes + weight * jax.nn.log_softmax(seen.classes),
            belief.weight + weight,
        )


def _decided(belief: _Belief) -> Rotations:
    """Chooses the up axis and then the heading, and favours the pose as it was given."""
    cube = jnp.asarray(cube_rotations())
    poses = belief.axes[:, None] @ cube
    ups = poses[:, ::HEADINGS, :, 2]
    odds = (belief.anchors / belief.weight).reshape(len(poses), -1, HEADINGS)
    by_up = jax.nn.logsumexp(odds, axis=2)
    by_up += _GIVEN_UP * (ups[..., 2] > _NEAR) + _OTHER_UP * (jnp.abs(ups[..., 1]) > _NEAR)
    up = by_up.argmax(axis=1)

    poses = of_anchor(poses.reshape(*odds.shape, 3, 3), up)
    by_heading = of_anchor(odds, up) + _GIVEN_HEADING * (poses[..., 0, 0] > _NEAR)
    return _snapped(of_anchor(poses, by_heading.argmax(axis=1)))


def _snapped(poses: Rotations) -> Rotations:
    """Moves the up axis, and then the heading, onto an axis of the file if that is near."""
    for column in (2, 0):
        axis = poses[:, :, column]
        nearest = jnp.where(jnp.abs(axis) > _NEAR, jnp.sign(axis), 0)
        if column == 0:  # Only a turn about the up axis is left.
            nearest *= jnp.abs(poses[:, :, 2]).max(axis=1, keepdims=True) > 0.9999
        sines = jnp.cross(axis, nearest)
        angles = jnp.arcsin(jnp.linalg.norm(sines, axis=1, keepdims=True))
        poses = rotations_about(sines / jnp.sinc(angles / np.pi)) @ poses
    return poses
