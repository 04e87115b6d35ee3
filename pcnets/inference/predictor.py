"""A trained model, as its users see it."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
from jaxtyping import Float

from pcnets import data
from pcnets._base.errors import UsageError
from pcnets.config import Experiment, load_experiment
from pcnets.inference import predicting, scoring
from pcnets.inference.forward import Forward
from pcnets.inference.predicting import Reading
from pcnets.tasks import Assessment


@dataclasses.dataclass(frozen=True)
class Predictor:
    """A network with its weights, its classes and the experiment that says how to feed it.

    Attributes:
        trained_on: Keys of the user's own files that it has seen, and must not be scored on.
        module: The network, if it is the user's own.
        path: The file that it was loaded from.
    """

    experiment: Experiment
    classes: tuple[str, ...]
    variables: dict[str, Any] = dataclasses.field(repr=False)
    trained_on: Sequence[str] = dataclasses.field(default=(), repr=False)
    module: nn.Module | None = dataclasses.field(default=None, repr=False)
    path: Path | None = dataclasses.field(default=None, repr=False)

    @property
    def model(self) -> nn.Module:
        """The Linen module to apply `variables` with."""
        return self.module or self.experiment.build_model(self.classes)

    def predict(
        self,
        inputs: Any,
        *,
        category: str | None = None,
        up_axis: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> Any:
        """Classifies a shape or labels its points.

        Args:
            inputs: A path, a `Cloud`, or an array with a row for each point. Or a list of them.
            category: What kind of object they are, for a model of parts.
            up_axis: "x", "y" or "z", if not that of the training data.
            columns: Names for the columns of tables and arrays, if not those of the training data.

        Returns:
            A `Prediction` or a `Segmentation`, or a list of them.
        """
        many, reading = predicting.as_list(inputs), self.reading(category, up_axis, columns)
        each = self.predict_each([inputs] if many is None else many, reading)
        results = list(predicting.raising(each))
        return results[0] if many is None else results

    def embed(
        self, inputs: Any, *, up_axis: str | None = None, columns: Sequence[str] | None = None
    ) -> Float[np.ndarray, "*shapes width"]:
        """A classifier's unit descriptor of a shape, or a row for each of a list. See `predict`."""
        many, reading = predicting.as_list(inputs), self.reading(None, up_axis, columns)
        each = self.embed_each([inputs] if many is None else many, reading)
        descriptors = np.array(list(predicting.raising(each)))
        return descriptors[0] if many is None else descriptors

    def reading(self, category: str | None, up_axis: str | None, columns: Any) -> Reading:
        """Checks the options of `predict`, and fills in the model's own."""
        return predicting.reading(self.experiment, self.classes, category, up_axis, columns)

    def predict_each(self, inputs: Sequence[Any], reading: Reading) -> Iterator[Any]:
        """For each input, its result or else the `UsageError` that it caused."""
        return predicting.predictions(self._forward, self.classes, inputs, reading)

    def embed_each(self, inputs: Sequence[Any], reading: Reading) -> Iterator[Any]:
        """Likewise for descriptors."""
        return predicting.descriptors(self._embedding_forward, inputs, reading)

    def evaluate(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        votes: int | None = None,
        num_points: int | None = None,
        rotated: bool | None = None,
        task: str | None = None,
    ) -> dict[str, float]:
        """Scores the test split of a data set. What is not given is as in the experiment.

        Args:
            data_dir: The data set's folder or zip file.
            votes: How many passes to average.
            num_points: Thins each cloud to this many points.
            rotated: Gives each shape its own fixed, uniformly random orientation.
            task: "classification" or "retrieval". Any classifier can be scored at both.
        """
        changes = {
            "data.dir": data_dir,
            "data.num_points": num_points,
            "evaluate.votes": votes,
            "evaluate.rotated": rotated,
            "task.name": task,
        }
        if num_points and self.experiment.task.labels == "points":
            raise UsageError("a model of scans has a fixed crop size, so it takes no num_points")
        changed = self.changed(
            {path: value for path, value in changes.items() if value is not None}
        )
        test = data.load_test(changed.experiment.data, self.classes, self.trained_on)
        return changed.assess(test).metrics

    def assess(self, split: Any) -> Assessment:
        """Scores a split that is labelled by this model's classes."""
        return self.experiment.task.assess(scoring.split_scores(self._forward, split), split)

    def changed(self, settings: dict[str, Any]) -> Predictor:
        """The same weights with other settings, such as `{"evaluate.votes": 1}`."""
        return dataclasses.replace(self, experiment=load_experiment(self.experiment, settings))

    @functools.cached_property
    def _forward(self) -> Forward:
        return Forward(self.model, self.experiment, self.variables)

    @functools.cached_property
    def _embedding_forward(self) -> Forward:
        if self.experiment.task.labels != "shapes":
            raise UsageError("descriptors come from a classifier, and this model labels points")
        if not hasattr(self.model, "embed"):
            raise UsageError(f"{type(self.model).__name__} has no method embed to give descriptors")
        return self.changed({"task.name": "retrieval"})._forward
