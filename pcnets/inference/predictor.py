"""A trained model, as its users see it."""

import copy
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from pcnets import data
from pcnets._base.errors import UsageError, listed
from pcnets._base.settings import is_reference
from pcnets.config import Experiment, load_experiment
from pcnets.config.building import own_data
from pcnets.config.files import is_shipped
from pcnets.data.sources.catalog import OWN_FOLDERS
from pcnets.inference.forward import Forward, Program, Readout
from pcnets.inference.pipeline import Descriptors, InputOptions, Pipeline, as_list
from pcnets.inference.posing import Posing, has_pose_model
from pcnets.inference.prepared import Prepared
from pcnets.tasks import Assessment


@dataclasses.dataclass(frozen=True)
class Predictor:
    """A trained network, which `pcnets.load` returns.

    Attributes:
        experiment: The settings that it was trained with.
        classes: The names of its outputs: classes, parts or targets.
        variables: Its Flax variables.
    """

    experiment: Experiment
    classes: tuple[str, ...]
    variables: dict[str, Any] = dataclasses.field(repr=False)
    # The hashes of the user's files that it has seen, and must not be scored on.
    trained_on: Sequence[str] = dataclasses.field(default=(), repr=False)
    module: nn.Module | None = dataclasses.field(default=None, repr=False)  # If it is a user's.
    path: Path | None = dataclasses.field(default=None, repr=False)  # The file that it came from.
    trust_code: bool = dataclasses.field(default=False, repr=False)

    @functools.cached_property
    def model(self) -> nn.Module:
        """The Linen module to apply `variables` with."""
        if self.module is not None:
            return self.module
        self.check_trusted(self.experiment.model.name)
        return self.experiment.build_model(self.classes)

    def predict(
        self,
        inputs: Any,
        *,
        category: str | None = None,
        up_axis: str | None = None,
        columns: Sequence[str] | None = None,
        unit: str | None = None,
        keep_labels: bool = False,
        orientation: str | None = None,
    ) -> Any:
        """Classifies a shape, estimates its targets, or labels its points.

        Args:
            inputs: A path, a `Cloud`, or an array with a row for each point. Or a list of them.
            category: What kind of object they are, for a model of parts. Without it, objects of
                ShapeNet's categories are classified first.
            up_axis: "x", "y" or "z", if not that of the training data.
            columns: Names for the columns of tables and arrays, if not those of the training data.
            unit: That of scans without a coordinate system, such as "ft", if not that of the
                training data.
            keep_labels: Labels only those points of a scan that have no label yet.
            orientation: What you know of the objects' pose: "aligned" as in training, "upright"
                with any heading, or "any". For a shipped model it is "any", or with `up_axis`
                "upright". For your own it is how that was trained.

        Returns:
            A `Prediction`, an `Estimate` or a `Segmentation`, or a list of them.

        Raises:
            UsageError: For an input that cannot be read, or that the model cannot take.
        """
        options = InputOptions(category, up_axis, columns, unit, keep_labels, orientation)
        many, pipeline = as_list(inputs), self.pipeline(options)
        results = [result for _, result in pipeline.run([inputs] if many is None else many)]
        return results[0] if many is None else results

    def embed(
        self,
        inputs: Any,
        *,
        category: str | None = None,
        up_axis: str | None = None,
        columns: Sequence[str] | None = None,
        unit: str | None = None,
        orientation: str | None = None,
    ) -> Any:
        """Computes descriptors: the input of the last layer, at unit length.

        It takes the arguments of `predict`.

        Returns:
            A vector for a shape, and for a list of shapes an array with a row for each. From a
            model that labels points, an array with a row for each point, or a list of such arrays.
        """
        options = InputOptions(category, up_axis, columns, unit, orientation=orientation)
        many, pipeline = as_list(inputs), self.pipeline(options, embed=True)
        results = [result for _, result in pipeline.run([inputs] if many is None else many)]
        if many is None:
            return results[0]
        return results if pipeline.empty.per_point else np.array(results)

    def prepare(
        self,
        cloud: Any,
        *,
        category: str | None = None,
        up_axis: str | None = None,
        columns: Sequence[str] | None = None,
        unit: str | None = None,
        orientation: str | None = None,
    ) -> Prepared:
        """Does all that `predict` does before the network, for one input, to feed an export.

        It takes the arguments of `predict`.

        Returns:
            A dictionary of the export's inputs. Their first axis has one row for an object, and
            one for each tile of a scan. Its `for_each_point` takes the outputs back to the points.
        """
        if as_list(cloud) is not None:
            raise UsageError("prepare takes one cloud at a time")
        options = InputOptions(category, up_axis, columns, unit, orientation=orientation)
        return self.pipeline(options).arrays(cloud)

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

        Returns:
            The metrics by name. Accuracies and IoUs are fractions.
        """
        if num_points and self.experiment.data.is_cropped:
            raise UsageError("a model of scans has a fixed crop size, so it takes no num_points")
        changes = {
            "data.num_points": num_points,
            "evaluate.votes": votes,
            "evaluate.rotated": rotated,
            "task.name": task,
        }
        changed = self.changed(_given(changes))
        return changed.assess(changed.test_split(data_dir)).metrics

    def test_split(self, data_dir: str | os.PathLike[str] | None = None) -> data.Split:
        """Loads the test split of a data set, by default the run's, with this model's classes."""
        kind, changes = self.experiment.task.kind, _given({"data.dir": data_dir})
        if data_dir and is_reference(self.experiment.data.name):  # The folder replaces the loader.
            changes["data.name"] = OWN_FOLDERS[kind.labelled_with]
        settings = self.changed(changes).experiment.data
        self.check_trusted(settings.name)
        return data.load_test(kind, settings, self.classes, self.trained_on, own_data(settings))

    def changed(self, settings: Mapping[str, Any]) -> Predictor:
        """Returns the same weights with other settings, such as `{"evaluate.votes": 1}`."""
        if not settings:
            return self
        return copy.replace(self, experiment=load_experiment(self.experiment, settings))

    def assess(self, split: data.Split) -> Assessment:
        """Scores a split whose labels index this model's classes."""
        task = self.experiment.task
        return task.assess(self._forward(task).item_scores(split), split)

    def descriptors(self, split: data.Split) -> np.ndarray:
        """Returns a descriptor for each shape of a split, as the shapes stand there."""
        return np.array(list(self._forward(Descriptors(), rotated=False).item_scores(split)))

    def calibrated_on(self, split: data.Split) -> Predictor:
        """Returns the same weights, with their confidence fitted to a validation split."""
        task = self.experiment.task
        task = task.calibrated_on(self._forward(task).item_scores(split), split)
        return copy.replace(self, experiment=copy.replace(self.experiment, task=task))

    def pipeline(self, options: InputOptions, *, embed: bool = False) -> Pipeline:
        """Checks the options of `predict`, and returns its steps for inputs that come in turn."""
        given, settings = options.data_settings(), self.experiment.data
        if unknown := [name for name in given if not hasattr(settings, name)]:
            raise UsageError(f"{unknown[0]} is for models of scans")
        if options.up_axis and settings.follows_conventions:
            given["conventions"] = False
        model = self.as_it_predicts
        changed = model.changed({f"data.{name}": value for name, value in given.items()})
        empty = changed.experiment.empty_split(self.classes, options.category)
        if options.category is not None and not empty.categories:
            raise UsageError("only a model of parts takes a category")
        task = self.experiment.task
        readout = Descriptors() if embed else task
        forward = model._forward(readout, rotated=False)  # Only `evaluate` rotates its shapes.
        unless_given = "upright" if options.up_axis else "any"
        usual = unless_given if self._takes_any_object else settings.orientation
        posing = Posing.of(
            empty,
            model._forward(task, rotated=False),
            task,
            options.orientation or usual,
            names=options.category is None and len(empty.categories) > 1,
        )
        return Pipeline(empty, forward, readout.result, posing)

    @functools.cached_property
    def _takes_any_object(self) -> bool:
        """Whether it is a shipped model of objects, whose users may know nothing of its data."""
        return is_shipped(self.path) and has_pose_model(self.experiment.data)

    @functools.cached_property
    def as_it_predicts(self) -> Predictor:
        """The same weights with the settings of `predict`, where a shipped model drops strays."""
        return self.changed({"data.drop_strays": True} if self._takes_any_object else {})

    def check_trusted(self, setting: str) -> None:
        """Raises if a setting names code to run, unless the user has allowed that."""
        if is_reference(setting) and not self.trust_code:
            named = filter(is_reference, (self.experiment.model.name, self.experiment.data.name))
            raise UsageError(
                f"{self.path} needs to run this code and what it imports:{listed(list(named))}"
                f"\nIf you trust it, add --trust_code, or in Python trust_code=True."
            )

    def _forward(self, readout: Readout, **changes: Any) -> Forward:
        experiment = self.experiment
        if not hasattr(self.model, readout.method):
            name = type(self.model).__name__
            raise UsageError(f"{name} has no method {readout.method} to give descriptors")
        key = type(readout), *changes.items()
        if key not in self._forwards:
            program = Program(
                self.model,
                readout,
                experiment.data.fit_into,
                experiment.data.drops_strays,
                experiment.evaluate.precision == "bfloat16",
            )
            settings = copy.replace(experiment.evaluate, **changes)
            is_own = self.module is not None or not type(readout).__module__.startswith("pcnets.")
            # Tracing in bfloat16 is what says if the processor lacks it.
            is_built_in = not (is_own or is_reference(experiment.model.name) or program.bfloat16)
            self._forwards[key] = Forward(
                program, self.variables, settings, experiment.train.batch_size, is_built_in
            )
        return self._forwards[key]

    @functools.cached_property
    def _forwards(self) -> dict[object, Forward]:
        """Keeps the weights on the devices from one call to the next."""
        return {}


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {path: value for path, value in settings.items() if value is not None}
