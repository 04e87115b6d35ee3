"""`train.teacher`: learning from another model's descriptors of the training shapes."""

import copy
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data import Batch, Split
from pcnets.inference import Predictor
from pcnets.layers import ClassifierHead
from pcnets.models import Classifier
from pcnets.models.embedding import normalized


def teacher_descriptors(
    teacher: Predictor, student: nn.Module, train: Split
) -> Float[np.ndarray, "shapes width"]:
    """Returns the teacher's descriptor of each training shape, without augmentation."""
    settings = teacher.experiment.data
    if train.per_point or teacher.experiment.task.kind.per_point:
        raise UsageError("train.teacher is for models of whole shapes, and must be one too")
    if not isinstance(student, Classifier):
        raise UsageError("train.teacher needs a model that is a pcnets.models.Classifier")
    if settings.axes != train.settings.axes or (
        getattr(settings, "normals", False) and not all(each.has_normals for each in train.items)
    ):
        raise UsageError("train.teacher takes coordinates or normals that these shapes lack")
    log.info("Computing the teacher's descriptors.")
    return teacher.descriptors(copy.replace(train, settings=settings))


def is_head(module: nn.Module, method: str) -> bool:
    """Picks, for Flax's `capture_intermediates`, the call that gives a student's descriptors."""
    return isinstance(module, ClassifierHead) and module.path == ("head",) and method == "__call__"


def misalignment(captured: Any, batch: Batch) -> Float[Array, ""]:
    """Returns one minus the centered kernel alignment of the student's and teacher's descriptors.

    It is 0 if both find the same shapes of the batch alike (Kornblith et al. 2019). Their widths
    may differ, and no layer has to be learnt between them.
    """
    ((features, _),) = captured["head"]["__call__"]
    assert batch.taught is not None
    real = batch.real[:, None]

    def similarities(descriptors: Any) -> Array:
        descriptors = normalized(descriptors)
        centered = jnp.where(real, descriptors - jnp.mean(descriptors, axis=0, where=real), 0)
        return normalized((centered @ centered.T).ravel())

    return 1 - (similarities(features) * similarities(batch.taught)).sum()
