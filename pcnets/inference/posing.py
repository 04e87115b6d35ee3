"""The step in front of a model of objects, which turns each to the pose that it was trained on."""

import copy
import dataclasses
import typing
from collections.abc import Sequence

import numpy as np

from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data import DataSettings, Input, Split
from pcnets.data.objects.objects import Objects
from pcnets.data.objects.shape import Shape
from pcnets.data.settings import Orientation
from pcnets.inference.forward import Forward

# The shipped network that knows how each data set's shapes stand and face.
_POSE_MODELS = {
    "modelnet40": "modelnet40_pose",
    "modelnet10": "modelnet40_pose",
    "shapenet_part": "shapenet_part_pose",
}
_BY_FREEDOM: tuple[Orientation, ...] = typing.get_args(Orientation.__value__)


def has_pose_model(settings: DataSettings) -> bool:
    """Returns whether a shipped network knows the poses of a model's training data."""
    return settings.name in _POSE_MODELS


def exceeds(orientation: str, trained: Orientation) -> bool:
    """Returns whether inputs of this orientation may be in poses that training did not have."""
    if orientation not in _BY_FREEDOM:
        raise UsageError(f"orientation must be one of {', '.join(_BY_FREEDOM)}, got {orientation}")
    return _BY_FREEDOM.index(orientation) > _BY_FREEDOM.index(trained)


def pose_model(settings: DataSettings) -> str:
    """Returns the name of the network that finds poses for a model, or raises if there is none."""
    if has_pose_model(settings):
        return _POSE_MODELS[settings.name]
    if settings.orientation == "aligned" or settings.is_cropped or settings.axes != 3:
        raise UsageError(
            f"this model takes its inputs {settings.orientation}, and nothing can find that pose "
            f"for its kind of data. Train it with another data.orientation."
        )
    return _POSE_MODELS["modelnet40"]  # Any heading will do, and up is much the same everywhere.


@dataclasses.dataclass(frozen=True)
class Posing:
    """Turns shapes, and finds the categories that a model of parts needs.

    Attributes:
        empty: A split without items, which stands for the pose network's inputs.
        forward: Gives each shape's rotation and class probabilities.
        turns: Whether the poses are unknown.
        names: Whether the categories are.
    """

    empty: Split
    forward: Forward
    turns: bool
    names: bool

    def __call__(self, split: Split, inputs: Sequence[Input[Shape]]) -> Split:
        """Returns the split of these inputs, with what was unknown filled in."""
        assert isinstance(split, Objects)
        found = self.forward.item_scores(self.empty.with_inputs(inputs))
        rotations, probabilities = map(np.array, zip(*found, strict=True))
        if self.turns:
            split = copy.replace(
                split, items=list(map(Shape.turned, split.items, rotations, strict=True))
            )
        if self.names:
            columns = list(map(self.empty.classes.index, split.categories))
            split = copy.replace(split, labels=probabilities[:, columns].argmax(1).astype("i4"))
            named = ", ".join(dict.fromkeys(split.categories[int(each)] for each in split.labels))
            log.info(f"No category was given. Found: {named}")
        return split
