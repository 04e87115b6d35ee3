"""An experiment as frozen dataclasses, and its way to and from plain tables."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import pydantic
import tomli_w

from pcnets.data import Augmentation, DataSettings
from pcnets.errors import UsageError, listed, suggestion
from pcnets.models import ModelSettings
from pcnets.settings import Amount, Count, Fraction, Positive, section
from pcnets.tasks import Classification


@section
class TrainSettings:
    """The `[train]` section: AdamW with a cosine schedule."""

    epochs: Count
    batch_size: Annotated[int, pydantic.Field(ge=2)] = 32  # Batch norm needs two clouds.
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    learning_rate: Positive = 1e-3
    final_learning_rate: Amount = 0.0
    warmup: Fraction = 0.0
    weight_decay: Amount = 0.05
    max_gradient_norm: Positive = 1.0
    init_from: str | None = None
    checkpoint_minutes: Amount = 3.0


@section
class EvaluateSettings:
    """The `[evaluate]` section."""

    votes: Count = 1


@section
class Experiment:
    """Everything that decides a run's result."""

    name: str
    description: str = ""
    model: ModelSettings
    data: DataSettings
    augment: Augmentation = Augmentation()
    task: Classification = Classification()
    train: TrainSettings
    evaluate: EvaluateSettings = EvaluateSettings()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Experiment":
        """Builds one from values by dotted path. Text is converted to each setting's type."""
        known = set(_paths(cls))
        if unknown := [_unknown(path, known) for path in settings if path not in known]:
            raise UsageError("\n".join(unknown))
        table: dict[str, Any] = {}
        for path, value in settings.items():
            part, _, key = path.rpartition(".")
            (table.setdefault(part, {}) if part else table)[key] = value
        try:
            return cls(**table)
        except pydantic.ValidationError as error:
            problems = [_problem(problem) for problem in error.errors()]
            raise UsageError(f"invalid settings:{listed(problems)}") from None

    def settings(self) -> dict[str, Any]:
        """Every value that is set, by dotted path."""
        return flattened(self._table())

    def changed(self, settings: Mapping[str, Any]) -> "Experiment":
        """A copy with other values, given by dotted path."""
        return self.from_settings({**self.settings(), **settings})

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


def _paths(schema: Any, prefix: str = "") -> Iterator[str]:
    for field in dataclasses.fields(schema):
        if dataclasses.is_dataclass(field.type):
            yield from _paths(field.type, f"{prefix}{field.name}.")
        else:
            yield f"{prefix}{field.name}"


def _unknown(path: str, known: set[str]) -> str:
    elsewhere = {other for other in known if other.split(".")[-1] == path.split(".")[-1]}
    hint = (
        f"Did you mean {' or '.join(sorted(elsewhere))}?" if elsewhere else suggestion(path, known)
    )
    return f"unknown setting {path}. {hint}"


def _problem(problem: Any) -> str:
    path, message = ".".join(map(str, problem["loc"])), problem["msg"]
    if problem["type"] in ("missing", "value_error"):
        return f"{path}: {message.removeprefix('Value error, ')}"
    return f"{path}: {message}, got {problem['input']!r}"
