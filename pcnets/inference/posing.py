"""The step in front of a model of objects, which turns each to the pose that it was trained on."""

import copy
import dataclasses
import functools
import typing
from collections.abc import Sequence
from typing import Any

import numpy as np

from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.config import EvaluateSettings, Experiment, shipped_models
from pcnets.data import DataSettings, Input, Split
from pcnets.data.objects.objects import Objects
from pcnets.data.objects.shape import Shape
from pcnets.data.settings import Orientation
from pcnets.inference import model_file
from pcnets.inference.forward import Forward
from pcnets.inference.pose_choice import PoseChoice
from pcnets.inference.pose_search import PoseSearch
from pcnets.tasks import Task

# The shipped network that knows how each data set's shapes stand and face.
_POSE_MODELS = {
    "modelnet40": "modelnet40_pose",
    "modelnet10": "modelnet40_pose",
    "shapenet_part": "shapenet_part_pose",
}
_BY_FREEDOM: tuple[Orientation, ...] = typing.get_args(Orientation.__value__)
_POSES_AT_ONCE = 32


def has_pose_model(settings: DataSettings) -> bool:
    """Returns whether a shipped network knows the poses of a model's training data."""
    return settings.name in _POSE_MODELS


@dataclasses.dataclass(frozen=True)
class Posing:
    """Turns shapes, and finds the categories that a model of parts needs.

    Attributes:
        empty: A split without items, which stands for the pose network's inputs.
        search: Gives each shape's `Candidates`.
        choice: Chooses among those, if the poses are unknown.
        names: Whether the categories are unknown.
    """

    empty: Split
    search: Forward
    choice: PoseChoice | None
    names: bool

    @classmethod
    def of(
        cls, model: Split, forward: Forward, task: Task, orientation: str, *, names: bool
    ) -> Posing | None:
        """Returns the step for inputs of an orientation, or None if nothing is unknown.

        Args:
            model: A split without items, which stands for the model's inputs.
            forward: Gives the model's scores.
            task: The model's task.
            orientation: What is known of the inputs' poses.
            names: Whether their categories are unknown.
        """
        settings, categories = model.settings, model.categories
        turns = _exceeds(orientation, settings.orientation)
        if not (turns or names):
            return None
        no_category = f"this model needs a category. Choose from {', '.join(categories)}."
        if not (turns or has_pose_model(settings)):
            raise UsageError(no_category)
        other_up = -1 if settings.up_axis == "y" else 1
        empty, search = _search(_pose_model(settings), orientation != "any", other_up)
        if names and not set(categories) <= set(empty.classes):
            raise UsageError(no_category)
        shared = model.classes if set(model.classes) <= set(empty.classes) else ()
        choice = PoseChoice(forward, task, list(map(empty.classes.index, shared)))
        return cls(empty, search, choice if turns else None, names)

    def __call__(
        self, split: Split, inputs: Sequence[Input[Shape]]
    ) -> tuple[Split, list[Any] | None]:
        """Returns the split with what was unknown filled in, and the model's scores if it ran."""
        assert isinstance(split, Objects)
        found = list(self.search.item_scores(self.empty.with_inputs(inputs)))
        if self.names:
            columns = list(map(self.empty.classes.index, split.categories))
            labels = np.array([each.classes[columns].argmax() for each in found], np.int32)
            split = copy.replace(split, labels=labels)
            named = ", ".join(dict.fromkeys(split.categories[int(each)] for each in labels))
            log.info(f"No category was given. Found: {named}")
        return self.choice(split, found) if self.choice else (split, None)


def _exceeds(orientation: str, trained: Orientation) -> bool:
    """Returns whether inputs of this orientation may be in poses that training did not have."""
    if orientation not in _BY_FREEDOM:
        raise UsageError(f"orientation must be one of {', '.join(_BY_FREEDOM)}, got {orientation}")
    return _BY_FREEDOM.index(orientation) > _BY_FREEDOM.index(trained)


def _pose_model(settings: DataSettings) -> str:
    """Returns the name of the network that finds poses for a model, or raises if there is none."""
    if has_pose_model(settings):
        return _POSE_MODELS[settings.name]
    if settings.orientation == "aligned" or settings.is_cropped or settings.axes != 3:
        raise UsageError(
            f"this model takes its inputs {settings.orientation}, and nothing can find that pose "
            f"for its kind of data. Train it with another data.orientation."
        )
    return _POSE_MODELS["modelnet40"]  # Any heading will do, and up is much the same everywhere.


@functools.cache
def _search(name: str, is_upright: bool, other_up: int) -> tuple[Split, Forward]:
    """Returns what stands for a shipped pose network's inputs, and its `PoseSearch`."""
    header, variables = model_file.read(shipped_models()[name])
    experiment = Experiment.from_settings(header.experiment)
    search = PoseSearch(experiment.build_model(header.classes), is_upright, other_up)
    forward = Forward(search, variables, EvaluateSettings(), _POSES_AT_ONCE, is_built_in=True)
    return experiment.empty_split(header.classes), forward
