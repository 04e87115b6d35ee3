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
from pcnets.data.objects.axes import dominant_axes
from pcnets.data.strays import without_strays
from pcnets.data.transforms import cube_rotations, normalize, rotate, rotations_about
from pcnets.tasks.pose import HEADINGS, PoseOutputs, of_anchor

type Rotations = Float[Array, "b *poses 3 3"]

# Each view's frame, of which 0 is the file's and 1 the shape's own, and its `cube_rotations`.
# The network errs differently in each.
_VIEWS = (0, 0), (1, 9), (1, 18), (1, 7)
_ALIKE, _ON_AXIS = np.cos(np.radians([25, 12]))
_SHARP_TILT = 0.25  # In radians. A view that is further off the axes counts for less.
_FILES_VIEW = 0.3  # So does the first, since the network is biased toward the axes that it sees.
# The odds of the expected up axis, of the other usual one, and of the expected heading.
_GIVEN_UP, _OTHER_UP, _GIVEN_HEADING = 1000.0, 200.0, 30.0
_MISFIT = 0.15  # At this misfit with the shape's axes, the log of an up axis's odds falls by e.
_UP_AXES, _CANDIDATES = 3, 6


class Candidates(NamedTuple):
    """The rotations that each shape may have been given, the likeliest first.

    Attributes:
        odds: Each one's probability over that of the first.
        classes: The probability of each of the pose network's classes.
    """

    rotations: Float[Array, "b candidates 3 3"]
    odds: Float[Array, "b candidates"]
    classes: Float[Array, "b classes"]


class _Votes(NamedTuple):
    """The poses that the views suggest, each one's share of the vote, and `Axes.misfits`."""

    poses: Float[Array, "b votes 3 3"]
    shares: Float[Array, "b votes"]
    misfits: Float[Array, "b 3"]


@dataclasses.dataclass(frozen=True, eq=False)
class PoseSearch(ComparedByContent):
    """Views each shape along the file's axes and its own, and lets the views vote for a pose.

    Attributes:
        model: A network that was trained for the task `pose`.
        is_upright: Whether z is known to point up.
        other_up: The direction, 1 or -1 along y, that is up in a file of the other convention.
    """

    model: nn.Module
    is_upright: bool
    other_up: int

    @functools.partial(jax.jit, static_argnums=0)
    def scores(self, variables: Any, batch: Batch, *_: None) -> Candidates:
        with jax.default_matmul_precision("highest"):
            votes, classes = self.votes(variables, batch)
            return Candidates(*_likeliest(votes, self.is_upright, self.other_up), classes)

    def votes(self, variables: Any, batch: Batch) -> tuple[_Votes, Float[Array, "b classes"]]:
        """Returns every view's votes, and the class probabilities."""
        batch, cube = normalize(without_strays(batch), "ball"), jnp.asarray(cube_rotations())
        geometry = self.model.geometry(batch.points, mask=batch.mask)  # No rotation changes it.
        own, misfits = dominant_axes(batch, is_upright=self.is_upright)

        def look(own: Rotations, view: Array) -> tuple[Rotations, tuple[Array, ...]]:
            axes = jnp.where(view[0], own, cube[0]) @ cube[view[1]]
            outputs: Any = self.model.apply(
                variables, rotate(batch, axes.mT).points, geometry=geometry
            )
            seen = PoseOutputs.of(outputs)
            poses = axes[:, None] @ rotations_about(seen.tilts) @ cube
            shares = jax.nn.softmax(seen.anchors)
            tilts = of_anchor(seen.tilts, shares.argmax(axis=1))
            weights = 1 / (1 + jnp.square(tilts / _SHARP_TILT).sum(axis=1, keepdims=True))
            weights *= jnp.where(view[0], 1, _FILES_VIEW)
            # The next view is along the axes as this one has corrected them.
            corrected = axes @ rotations_about(tilts) @ cube[view[1]].T
            classes = weights * jax.nn.softmax(seen.classes)
            return jnp.where(view[0], corrected, own), (poses, weights * shares, classes)

        poses, shares, classes = jax.lax.scan(look, own, jnp.array(_VIEWS))[1]
        classes = classes.sum(axis=0)
        votes = _Votes(jnp.hstack(list(poses)), jnp.hstack(list(shares)), misfits)
        return votes, classes / classes.sum(axis=1, keepdims=True)


def _likeliest(votes: _Votes, is_upright: bool, other_up: int) -> tuple[Rotations, Array]:
    """Returns a few poses, the likeliest first, and their odds, which favour the pose as given."""
    ups = votes.poses[..., 2]
    _, fit_y, fit_z = jnp.exp(-votes.misfits / _MISFIT).T[..., None]
    priors = jnp.where(ups[..., 2] > _ON_AXIS, _GIVEN_UP**fit_z, 1)
    priors *= jnp.where(other_up * ups[..., 1] > _ON_AXIS, _OTHER_UP**fit_y, 1)

    def next_up(shares: Array, _: None) -> tuple[Array, tuple[Rotations, Array]]:
        up = _on_axis(_mode(ups, shares))
        is_alike = (ups * up[:, None]).sum(axis=2) > _ALIKE
        poses, odds = _headings(votes, up)
        odds *= shares.sum(axis=1, keepdims=True, where=is_alike)
        return jnp.where(is_alike, 0, shares), (poses, odds)

    if is_upright:
        return _best(*_headings(votes, jnp.tile(jnp.array([0, 0, 1], jnp.float32), (len(ups), 1))))
    poses, odds = jax.lax.scan(next_up, votes.shares * priors, length=_UP_AXES)[1]
    return _best(jnp.hstack(list(poses)), jnp.hstack(list(odds)))


def _headings(votes: _Votes, up: Float[Array, "b 3"]) -> tuple[Rotations, Float[Array, "b 4"]]:
    """Returns the likeliest pose with this up axis and its quarter turns, and their shares."""
    ups, fronts = votes.poses[..., 2], votes.poses[..., 0]
    shares = votes.shares * jnp.exp(10 * ((ups * up[:, None]).sum(axis=2) - 1))
    shares *= jnp.where(fronts[..., 0] > _ON_AXIS, _GIVEN_HEADING, 1)
    fronts = _level(fronts, up[:, None])
    front = _level(_on_axis(_mode(fronts, shares)), up)
    pose = jnp.stack([front, jnp.cross(up, front), up], axis=2)
    poses = pose[:, None] @ cube_rotations()[:HEADINGS]
    near = (poses[..., 0] @ fronts.mT > np.sqrt(0.5)) * shares[:, None]
    return poses, near.sum(axis=2) / shares.sum(axis=1, keepdims=True)


def _best(poses: Rotations, odds: Array) -> tuple[Rotations, Array]:
    odds, places = jax.lax.top_k(odds, min(_CANDIDATES, odds.shape[1]))
    return of_anchor(poses, places), odds / odds[:, :1]


def _mode(directions: Float[Array, "b votes 3"], shares: Array) -> Float[Array, "b 3"]:
    """Returns the mean direction of the cluster that has the most of the vote."""
    support = (directions @ directions.mT > _ALIKE) * shares[:, None]
    best = of_anchor(support, support.sum(axis=2).argmax(axis=1))
    return _unit((best[..., None] * directions).sum(axis=1))


def _on_axis(directions: Float[Array, "b 3"]) -> Float[Array, "b 3"]:
    """Moves each direction onto an axis of the file if that is near."""
    nearest = jnp.where(jnp.abs(directions) > _ON_AXIS, jnp.sign(directions), 0)
    return jnp.where(nearest.any(axis=1, keepdims=True), nearest, directions)


def _level(directions: Array, up: Array) -> Array:
    return _unit(directions - (directions * up).sum(axis=-1, keepdims=True) * up)


def _unit(vectors: Array) -> Array:
    return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)
