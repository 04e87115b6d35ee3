"""An experiment as frozen dataclasses, and its way to and from plain tables."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import flax.linen as nn
import pydantic
import tomli_w

from pcnets._base.errors import UsageError, listed, suggestion
from pcnets._base.settings import Amount, AtLeastTwo, Count, Fraction, PointCount, Positive, section
from pcnets.data import DATA_KINDS, DATASETS, AnyDataSettings, Augmentation, Parts
from pcnets.models import MODELS, ModelSettings, Sizes
from pcnets.tasks import TASKS, Classification, Task

PATH_SETTINGS = "data.dir", "train.init_from"

_LABELS = {"name", "description"}
# The sections whose `name` decides which other settings they have.
_KINDS: dict[str, Mapping[str, Any]] = {"model": MODELS, "data": DATA_KINDS, "task": TASKS}
_DEFAULT_KINDS = {"task": Classification.name}
_TABLES = ("data.classes",)  # Settings whose own keys are the user's.


@section
class TrainSettings:
    """The `[train]` section: AdamW with a cosine schedule."""

    epochs: Count | None = None
    min_epoch_steps: Count = 1
    batch_size: AtLeastTwo = 32  # Batch norm needs two clouds.
    num_points: PointCount | None = None
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    learning_rate: Positive = 1e-3
    final_learning_rate: Amount = 0.0
    warmup: Fraction = 0.0
    weight_decay: Amount = 0.05
    max_gradient_norm: Positive = 1.0
    precision: Literal["float32", "bfloat16"] = "float32"
    init_from: str | None = None
    checkpoint_minutes: Amount = 3.0


@section
class EvaluateSettings:
    """The `[evaluate]` section."""

    votes: Count = 1
    rotated: bool = False


@section
class Experiment:
    """Everything that decides a run's result."""

    name: str
    description: str = ""
    model: ModelSettings
    data: AnyDataSettings
    augment: Augmentation = Augmentation()
    task: Task = Classification()
    train: TrainSettings
    evaluate: EvaluateSettings = EvaluateSettings()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Experiment:
        """Builds one from values by dotted path. Text is converted to each setting's type."""
        classes, settings = _section_classes(settings), _with_tables(settings)
        known = _LABELS | {f"{part}.{key}" for part in classes for key in _keys(classes[part])}
        if unknown := [_unknown(path, known) for path in settings if path not in known]:
            raise UsageError("\n".join(unknown))
        fields: dict[str, Any] = {key: str(settings.get(key, "")) for key in _LABELS}
        problems = []
        for part, schema in classes.items():
            given = {
                key: settings[path]
                for key in _keys(schema)
                if (path := f"{part}.{key}") in settings
            }
            try:
                fields[part] = schema(**given)
            except pydantic.ValidationError as error:
                problems += [_problem(part, problem) for problem in error.errors()]
        if problems:
            raise UsageError(f"invalid settings:{listed(problems)}")
        return _checked_to_fit(cls(**fields))

    @property
    def axes(self) -> int:
        """How many coordinates a point has."""
        return DATASETS[self.data.name].axes

    @property
    def augmentation(self) -> Augmentation:
        """`augment`, with the rotation that `data.orientation` asks for unless it has its own."""
        if self.augment.rotation != "none" or self.data.orientation == "aligned":
            return self.augment
        return dataclasses.replace(self.augment, rotation=self.data.orientation)

    @property
    def data_in_training(self) -> AnyDataSettings:
        """`data`, with the smaller clouds that `train.num_points` asks for."""
        fewer, full = self.train.num_points, self.data.num_points
        is_fewer = fewer and full and fewer < full
        return dataclasses.replace(self.data, num_points=fewer) if is_fewer else self.data

    def build_model(self, classes: Sequence[str]) -> nn.Module:
        """The network whose outputs have these names."""
        categories = len(Parts(classes).categories) if self.task.labels == "parts" else 0
        return self.model.build(Sizes(len(classes), categories, self.data.num_points or 0))

    def settings(self) -> dict[str, Any]:
        """Every value that is set, by dotted path."""
        return flattened(self._table())

    def changed(self, settings: Mapping[str, Any]) -> Experiment:
        """A copy with other values, given by dotted path."""
        return self.from_settings(overridden(self.settings(), settings))

    def without_paths(self) -> Experiment:
        """A copy that tells nothing of this machine."""
        return self.changed(dict.fromkeys(PATH_SETTINGS))

    def to_toml(self) -> str:
        return tomli_w.dumps(self._table())

    def _table(self) -> dict[str, Any]:
        def without_none(items: list[tuple[str, Any]]) -> dict[str, Any]:  # TOML has no null.
            return {key: value for key, value in items if value is not None}

        return dataclasses.asdict(self, dict_factory=without_none)


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as values by dotted path."""
    values = {}
    for key, value in table.items():
        nested = isinstance(value, Mapping)
        values |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return values


def overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Settings with changes. Another kind of section sheds the old kind's own settings."""
    settings = {**base, **changes}
    for part, kinds in _KINDS.items():
        old, new = (
            kinds.get(str(each.get(f"{part}.name", _DEFAULT_KINDS.get(part))))
            for each in (base, settings)
        )
        for key in _keys(old) - _keys(new) if old and new else ():
            if f"{part}.{key}" not in changes:
                settings.pop(f"{part}.{key}", None)
    return settings


def _with_tables(settings: Mapping[str, Any]) -> dict[str, Any]:
    folded: dict[str, Any] = {}
    for path, value in settings.items():
        if table := next((table for table in _TABLES if path.startswith(f"{table}.")), None):
            folded.setdefault(table, {})[path.removeprefix(f"{table}.")] = value
        else:
            folded[path] = value
    return folded


def _checked_to_fit(experiment: Any) -> Experiment:
    model, data, task = experiment.model, experiment.data, experiment.task
    labels = DATASETS[data.name].labels
    if task.labels != labels:
        fitting = " or ".join(name for name, kind in TASKS.items() if kind.labels == labels)
        raise UsageError(f"for the data {data.name}, task.name must be {fitting}, not {task.name}")
    if model.per_point not in (None, labels != "shapes"):
        fitting = ", ".join(
            n for n, kind in MODELS.items() if kind.per_point == (labels != "shapes")
        )
        raise UsageError(f"for {task.name}, model.name must be one of {fitting}, not {model.name}")
    if (model.name == "scene") != (labels == "points") and model.per_point:
        raise UsageError("the model scene is for scans, and the part_* models for parts")
    if getattr(model, "pool_rotations", False) and data.normals:
        raise UsageError("model.pool_rotations cannot turn normals: data.normals must be false")
    if experiment.evaluate.rotated and labels == "points":
        raise UsageError("scans are scored as they stand: evaluate.rotated must be false")
    if experiment.train.num_points and labels == "points":
        raise UsageError("a scan's crops have one size: set data.num_points, not train.num_points")
    return experiment


def _section_classes(settings: Mapping[str, Any]) -> dict[str, Any]:
    classes = {f.name: f.type for f in dataclasses.fields(Experiment) if f.type is not str}
    for part, kinds in _KINDS.items():
        name = settings.get(f"{part}.name", _DEFAULT_KINDS.get(part))
        if str(name) not in kinds:
            problem = "is missing" if name is None else f"{name!r} is unknown"
            raise UsageError(f"{part}.name {problem}. {suggestion(str(name), kinds)}")
        classes[part] = kinds[str(name)]
    return classes


def _keys(schema: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(schema)}


def _unknown(path: str, known: set[str]) -> str:
    elsewhere = {other for other in known if other.split(".")[-1] == path.split(".")[-1]}
    hint = (
        f"Did you mean {' or '.join(sorted(elsewhere))}?" if elsewhere else suggestion(path, known)
    )
    return f"unknown setting {path}. {hint}"


def _problem(part: str, problem: Any) -> str:
    path, message = ".".join(map(str, (part, *problem["loc"]))), problem["msg"]
    if problem["type"] in ("missing", "value_error"):
        return f"{path}: {message.removeprefix('Value error, ')}"
    if problem["type"] == "tuple_type":
        message = "Input should be a list, such as [0.8, 1.2]"
    return f"{path}: {message}, got {problem['input']!r}"
