"""Converts between values by dotted path, such as `train.epochs`, and an experiment's sections."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pydantic
from flax import traverse_util

from pcnets._base.errors import UsageError, listed, suggestion
from pcnets._base.settings import CODE_HINT, OWN, is_reference
from pcnets.config.own_model import ModelFunctionSettings, ModuleSettings
from pcnets.config.sections import EvaluateSettings, TrainSettings
from pcnets.data import DATASETS, Augmentation, ObjectSettings, ScanSettings
from pcnets.models import MODELS
from pcnets.tasks import TASKS, Classification

_LABELS = "name", "description"
_TABLES = "data.classes", "model.args"  # Settings whose keys the user chooses.
_FIXED_SECTIONS = {"augment": Augmentation, "train": TrainSettings, "evaluate": EvaluateSettings}
_DATA_SECTIONS = {task.kind.labelled_with: task.kind.settings_type for task in TASKS.values()}
_BUILT_IN = {
    *MODELS.values(),
    *TASKS.values(),
    *_FIXED_SECTIONS.values(),
    *(ModelFunctionSettings, ModuleSettings, ObjectSettings, ScanSettings),
}


def parse(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns an experiment's fields, or raises one `UsageError` that lists every mistake."""
    classes, settings = _section_classes(settings), _with_tables(settings)
    known = {*_LABELS, *(f"{part}.{key}" for part in classes for key in keys(classes[part]))}
    if unknown := [_unknown(path, known) for path in settings if path not in known]:
        raise UsageError("\n".join(unknown))
    fields: dict[str, Any] = {key: str(settings.get(key, "")) for key in _LABELS}
    problems = []
    for part, cls in classes.items():
        paths = {key: f"{part}.{key}" for key in keys(cls)}
        try:
            fields[part] = cls(**{key: settings[p] for key, p in paths.items() if p in settings})
        except pydantic.ValidationError as error:
            problems += [_problem(part, problem) for problem in error.errors()]
    if problems:
        raise UsageError(f"invalid settings:{listed(problems)}")
    return fields


def overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Applies changes to settings. A section of another kind drops the old kind's own settings."""
    try:
        old, new = _section_classes(base), _section_classes({**base, **changes})
    except (
        UsageError
    ):  # A name is missing or unknown. Unless a later change mends it, `parse` says.
        return {**base, **changes}
    dropped = {
        f"{part}.{key}" for part in old for key in set(keys(old[part])) - set(keys(new[part]))
    }
    if old["task"] is not new["task"] and not is_reference(base.get("task.loss")):
        dropped.add("task.loss")  # The names of losses belong to one task.
    kept = {key: value for key, value in base.items() if _setting_of(key) not in dropped}
    return {**kept, **changes}


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns nested tables as values by dotted path."""
    values = {}
    for key, value in table.items():
        nested = isinstance(value, Mapping)
        values |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return values


def built_in(section: object) -> type:
    """Returns the built-in class of a section, which may be an instance of a user's subclass."""
    for cls in type(section).__mro__:
        if cls in _BUILT_IN:
            return cls
    raise UsageError(f"{type(section).__name__} must be a subclass of a built-in section")


def table_of(section: Any) -> dict[str, Any]:
    """Returns the built-in settings of a section, without those that are None: TOML has no null."""
    cls = built_in(section)
    table = {key: getattr(section, key) for key in keys(cls)}
    if cls in TASKS.values():
        table["name"] = cls.name
    return {key: value for key, value in table.items() if value is not None}


def keys(cls: Any) -> list[str]:
    """Returns the names of a section's settings."""
    return [field.name for field in dataclasses.fields(cls)]


def _section_classes(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns each section's class, which for the model, the data and the task follows its name."""

    def chosen(part: str, known: Mapping[str, Any], own: Any, default: str | None = None) -> Any:
        name = settings.get(f"{part}.name", default)
        if own and is_reference(name):
            return own
        if str(name) not in known:
            problem = "is missing" if name is None else f"{name!r} is unknown"
            hint = suggestion(str(name), known.keys() - {OWN}) + (f" {CODE_HINT}" if own else "")
            raise UsageError(f"{part}.name {problem}. {hint}")
        return known[str(name)]

    model = chosen("model", {**MODELS, OWN: ModuleSettings}, ModelFunctionSettings)
    task = chosen("task", TASKS, None, Classification.name)
    by_dataset = {name: _DATA_SECTIONS[dataset.labels] for name, dataset in DATASETS.items()}
    data = chosen("data", by_dataset, task.kind.settings_type)
    return {"model": model, "data": data, "task": task, **_FIXED_SECTIONS}


def _setting_of(path: str) -> str:
    """Returns the setting that a path belongs to, which for a key of a table is the table."""
    return next((table for table in _TABLES if path.startswith(f"{table}.")), path)


def _with_tables(settings: Mapping[str, Any]) -> dict[str, Any]:
    folded: dict[str, Any] = {}
    for path, value in settings.items():
        if (table := _setting_of(path)) == path:
            folded[path] = value
        else:
            folded.setdefault(table, {})[path.removeprefix(f"{table}.")] = value
    if isinstance(folded.get("model.args"), Mapping):  # Unlike class names, arguments may nest.
        folded["model.args"] = traverse_util.unflatten_dict(folded["model.args"], sep=".")
    return folded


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
