"""Writes docs/api.md from the docstrings: `python docs/generate_api.py`."""

import annotationlib
import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pcnets
from pcnets import config, data, inference, tasks

PAGE = Path(__file__).with_name("api.md")

_INTRODUCTION = """# API reference

`python docs/generate_api.py` writes this page from the docstrings. In a shape, `b` counts clouds,
`n` and `m` points, `d` coordinates and `c` channels. [Python](python.md) and
[Extending](extending.md) have examples.
"""


def _public(module: Any) -> dict[str, Any]:
    members = {name: getattr(module, name) for name in module.__all__}
    return {f"{module.__name__}.{name}": each for name, each in members.items() if _is_code(each)}


def _is_code(member: Any) -> bool:
    return inspect.isclass(member) or inspect.isfunction(inspect.unwrap(member))


def _by_name(module: Any, *members: Any) -> dict[str, Any]:
    return {f"{module.__name__}.{member.__name__}": member for member in members}


_SECTIONS = {
    "Top level": _public(pcnets),
    "Runs and results": _by_name(
        inference, inference.Run, inference.Predictor, inference.Match, inference.Prepared
    )
    | _by_name(tasks, tasks.Prediction, tasks.Estimate, tasks.Segmentation),
    "Data": _by_name(data, data.Splits, data.Split, data.Batch),
    "Experiments and tasks": _by_name(config, config.load_experiment, config.Experiment)
    | _by_name(tasks, tasks.Task, *tasks.TASKS.values()),
    "Operators": _public(pcnets.ops),
    "Layers": _public(pcnets.layers),
    "Models": _public(pcnets.models),
    "Pictures": _public(pcnets.plot),
}
# Classes that pcnets makes, with those of their methods that are meant for users.
_RETURNED = {
    inference.Run: (),
    inference.Match: (),
    inference.Predictor: ("model", "predict", "embed", "evaluate", "changed"),
    tasks.Prediction: ("label", "confidence", "as_dict"),
    tasks.Estimate: ("as_dict",),
    tasks.Segmentation: ("labels", "confidence", "probabilities"),
    data.Splits: ("classes",),
    data.Split: ("batches",),
    data.Batch: ("real",),
    config.Experiment: ("settings", "changed", "to_toml"),
}
_PARTLY_PUBLIC = {
    pcnets.Cloud: ("from_array", "colors", "normals", "labels", "with_fields"),
    pcnets.Gallery: ("search",),
    pcnets.layers.KdMerge: ("__call__",),
    pcnets.layers.KdSplit: ("__call__",),
}


def page() -> str:
    """Returns the text of the reference."""
    parts = [_INTRODUCTION]
    for title, members in _SECTIONS.items():
        parts.append(f"## {title}\n")
        for name, member in members.items():
            parts += _entry(name, member)
    return "\n".join(parts)


def _entry(name: str, member: Any) -> Iterator[str]:
    yield f"### `{name}`\n"
    if member not in _RETURNED and not inspect.isabstract(member):
        yield from _signature(name.rpartition(".")[2], member)
    yield _markdown(member, name)
    if not inspect.isclass(member):
        return
    own = [key for key in vars(member) if key == "__call__" or not key.startswith("_")]
    for key in (_RETURNED | _PARTLY_PUBLIC).get(member, own):
        method = inspect.getattr_static(member, key)
        method = getattr(method, "wrapped", method)  # Flax wraps properties.
        is_property = isinstance(method, property | functools.cached_property)
        if (is_property or inspect.isroutine(method)) and method.__doc__:
            yield f"#### `{member.__name__}.{key}`\n"
            yield from () if is_property else _signature(key, getattr(member, key))
            yield _markdown(method, key)


def _signature(name: str, member: Any) -> Iterator[str]:
    if inspect.isclass(member) and issubclass(member, BaseException):
        return
    signature = inspect.signature(member, annotation_format=annotationlib.Format.STRING)
    hidden = {"self", "parent"} | ({"name"} if "parent" in signature.parameters else set())
    shown = [each for each in signature.parameters.values() if each.name not in hidden]
    if inspect.isclass(member):  # Its attributes are described below, and these texts are long.
        shown = [each.replace(annotation=each.empty) for each in shown]
        signature = signature.replace(return_annotation=signature.empty)
    text = signature.replace(parameters=shown).format(
        max_width=96 - len(name), quote_annotation_strings=False
    )
    yield f"```py\n{name}{text}\n```\n"


def _markdown(member: Any, name: str) -> str:
    """Converts a Google-style docstring: each section becomes a list, or else a paragraph."""
    if not member.__doc__:
        raise ValueError(f"{name} has no docstring")

    def section(found: re.Match[str]) -> str:
        title, body = found[1], re.sub(r"\n {5,}", " ", found[2])
        if title in ("Returns", "Yields"):
            return f"**{title}:** {' '.join(body.split())}\n"
        return f"**{title}**\n\n" + re.sub(r"(?m)^ {4}(\S+): ", r"- `\1`: ", body)

    titles = "Args|Attributes|Returns|Yields|Raises"
    return re.sub(
        rf"(?m)^({titles}):\n((?: {{4}}.*\n)+)", section, inspect.cleandoc(member.__doc__) + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
