"""Lets a model choose among a shape's likely poses, since it is surest of the right one."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from pcnets.data.objects.objects import Objects
from pcnets.inference.forward import Forward
from pcnets.inference.pose_search import Candidates
from pcnets.tasks import Task

_SURE = 0.75  # A model that is this certain in the likeliest pose is not shown the others.
_LEAST_ODDS = 0.003
# The powers of the model's certainty, and of the pose network's opinion of the same class.
_CERTAINTY_POWER, _OPINION_POWER = 4, 0.25


@dataclasses.dataclass(frozen=True)
class PoseChoice:
    """Weighs each pose's odds with the certainty of the model that the shape is for.

    Attributes:
        forward: Gives the model's scores.
        task: Says how certain those are.
        columns: For each of the model's classes, that of the pose network. Empty if they differ.
    """

    forward: Forward
    task: Task
    columns: Sequence[int]

    def __call__(self, split: Objects, found: Sequence[Candidates]) -> tuple[Objects, list[Any]]:
        """Returns the shapes in their chosen poses, and the model's scores for those."""
        everyone = np.arange(len(split))
        chosen = np.zeros_like(everyone)
        scores = list(self.forward.item_scores(_turned(split, found, everyone, chosen)))
        merits = np.array(list(map(self._certainty, scores, found, strict=True)))

        is_tried = (merits < _SURE)[:, None] & (np.array([x.odds for x in found]) > _LEAST_ODDS)
        is_tried[:, 0] = False
        shapes, poses = np.nonzero(is_tried)
        others = self.forward.item_scores(_turned(split, found, shapes, poses), like=len(split))
        for shape, pose, other in zip(shapes.tolist(), poses.tolist(), others, strict=True):
            odds = found[shape].odds[pose]
            merit = self._certainty(other, found[shape]) * odds ** (1 / _CERTAINTY_POWER)
            if merit > merits[shape]:
                merits[shape], chosen[shape], scores[shape] = merit, pose, other
        return _turned(split, found, everyone, chosen), scores

    def _certainty(self, scores: Any, found: Candidates) -> float:
        certainty: Float[np.ndarray, " classes"] | float = self.task.certainty(scores)
        if self.columns:
            opinion = np.asarray(found.classes)[self.columns] + 1e-30
            certainty = certainty * (opinion / opinion.max()) ** _OPINION_POWER
        return float(np.max(certainty))


def _turned(
    split: Objects, found: Sequence[Candidates], shapes: np.ndarray, poses: np.ndarray
) -> Objects:
    items = [
        split.items[shape].turned(np.asarray(found[shape].rotations[pose]))
        for shape, pose in zip(shapes, poses, strict=True)
    ]
    return copy.replace(split, items=items, labels=split.labels[shapes])
