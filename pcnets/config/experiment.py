"""An experiment: every section's settings, checked to fit together."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import tomli_w

from pcnets._base.errors import UsageError
from pcnets._base.settings import section
from pcnets.config import code, schema
from pcnets.config.sections import EvaluateSettings, TrainSettings
from pcnets.data import DATASETS, Augmentation, DataSettings, Split
from pcnets.models import MODELS, ModelSettings, Sizes
from pcnets.tasks import TASKS, Classification, Task

MODEL_SETTINGS = "train.init_from", "train.teacher"  # A path, or a shipped model's name.
PATH_SETTINGS = "data.dir", *MODEL_SETTINGS
CODE_SETTINGS = "model.name", "data.name", "task.loss", "train.optimizer"


@section
class Experiment:
    """Everything that decides a run's result.

    Attributes:
        name: The name of its file, and by default of its run's folder.
        description: One line, for `pcnets list`.
        model: The network.
        data: The data set, and how its clouds are prepared.
        augment: The random changes to training clouds.
        task: The loss and the metrics.
        train: The batches, the optimiser and its schedule.
        evaluate: How the test split is scored.
    """

    name: str
    description: str = ""
    model: ModelSettings
    data: DataSettings
    augment: Augmentation = Augmentation()
    task: Task = Classification()
    train: TrainSettings
    evaluate: EvaluateSettings = EvaluateSettings()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Experiment:
        """Builds one from values by dotted path. Text is converted to each setting's type."""
        experiment = cls(**schema.parse(settings))
        experiment._check_fit()
        return experiment

    @property
    def augmentation(self) -> Augmentation:
        """`augment`, with the rotation that `data.orientation` asks for unless it has its own."""
        if self.augment.rotation != "none" or self.data.orientation == "aligned":
            return self.augment
        return copy.replace(self.augment, rotation=self.data.orientation)

    @property
    def data_in_training(self) -> DataSettings:
        """`data`, with the smaller clouds that `train.num_points` asks for."""
        fewer, full = self.train.num_points, self.data.num_points
        return (
            copy.replace(self.data, num_points=fewer)
            if fewer and full and fewer < full
            else self.data
        )

    def for_weights_of(self, trained: Experiment) -> Experiment:
        """Returns a copy with the inputs and the residual blocks of a model to fine-tune."""
        model: Any = self.model
        if model.name == trained.model.name and hasattr(model, "blocks"):
            model = copy.replace(model, blocks=vars(trained.model)["blocks"])
        return copy.replace(self, model=model, data=self.data.for_weights_of(trained.data))

    def empty_split(self, classes: Sequence[str], category: str | None = None) -> Split:
        """Returns a split without items, which stands for the inputs of a model of `classes`."""
        return self.task.kind.empty(self.data, classes, category)

    def build_model(self, classes: Sequence[str]) -> nn.Module:
        """Returns the network whose outputs have these names."""
        categories = self.empty_split(classes).categories
        outputs = self.task.num_outputs(len(classes))
        return self.model.build(Sizes(outputs, len(categories), self.data.num_points or 0))

    def settings(self) -> dict[str, Any]:
        """Returns every value that is set, by dotted path."""
        return schema.flattened(self._table())

    def changed(self, settings: Mapping[str, Any]) -> Experiment:
        """Returns a copy with other values, given by dotted path."""
        new = self.from_settings(schema.overridden(self.settings(), settings))
        for part, own in self.subclassed().items():
            if isinstance(own, type(parsed := getattr(new, part))):
                values = {key: getattr(parsed, key) for key in schema.keys(type(parsed))}
                new = copy.replace(new, **{part: copy.replace(own, **values)})
        return new

    def subclassed(self) -> dict[str, Any]:
        """Returns the sections that are instances of a user's subclasses, by name."""
        own = {
            part: section
            for part, section in vars(self).items()
            if dataclasses.is_dataclass(section) and type(section) is not schema.built_in(section)
        }
        if others := own.keys() - {"task", "augment"}:
            raise UsageError(
                f"a saved model could not be opened with a subclass of [{min(others)}]"
            )
        return own

    def code_files(self) -> dict[str, str]:
        """Returns the settings that name a function in a user's file."""
        settings = self.settings()
        return {path: settings[path] for path in CODE_SETTINGS if code.file_of(settings.get(path))}

    def without_paths(self) -> Experiment:
        """Returns a copy without local paths, in which a user's files have only their names."""
        names = {
            path: code.moved(reference, file.name)
            for path, reference in self.code_files().items()
            if (file := code.file_of(reference))
        }
        return self.changed(dict.fromkeys(PATH_SETTINGS) | names)

    def to_toml(self) -> str:
        """Returns the text of an experiment file with every setting."""
        return tomli_w.dumps(self._table())

    def _table(self) -> dict[str, Any]:
        return {
            part: value if isinstance(value, str) else schema.table_of(value)
            for part, value in vars(self).items()
        }

    def _check_fit(self) -> None:
        model, data, task, kind = self.model, self.data, self.task, self.task.kind
        labels = DATASETS[data.name].labels if data.name in DATASETS else kind.labelled_with
        if labels != kind.labelled_with:
            fitting = " or ".join(
                n for n, each in TASKS.items() if each.kind.labelled_with == labels
            )
            raise UsageError(
                f"for the data {data.name}, task.name must be {fitting}, not {task.name}"
            )
        if model.per_point not in (None, kind.per_point):
            fitting = ", ".join(n for n, each in MODELS.items() if each.per_point == kind.per_point)
            raise UsageError(
                f"for {task.name}, model.name must be one of {fitting}, not {model.name}"
            )
        if model.per_point and (model.name == "scene") != data.is_cropped:
            raise UsageError("the model scene is for scans, and the part_* models for parts")
        if getattr(model, "pool_rotations", False) and getattr(data, "normals", False):
            raise UsageError(
                "model.pool_rotations cannot rotate normals: data.normals must be false"
            )
        if data.is_cropped and self.evaluate.rotated:
            raise UsageError("scans are scored as they stand: evaluate.rotated must be false")
        if data.is_cropped and self.train.num_points:
            raise UsageError(
                "a scan's crops have one size: set data.num_points, not train.num_points"
            )
