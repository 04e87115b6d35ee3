"""`model.safetensors`: the variables by path, and the rest of a model as text in the header."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import pydantic
import safetensors.numpy
from flax import traverse_util

from pcnets._base import storage
from pcnets._base.errors import UsageError, suggestion
from pcnets.config import CONFIG_FILE, Experiment, load_experiment, shipped_models
from pcnets.inference.predictor import Predictor

MODEL_FILE = "model.safetensors"
FORMAT_VERSION = 1


class Header(pydantic.BaseModel):
    """All of a model but its arrays. Only a packed one has `results`."""

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...]
    experiment: dict[str, Any]
    trained_on: tuple[str, ...] = ()
    results: dict[str, int | float] = {}
    checksum: int | None = None


def save(predictor: Predictor, path: Path, results: Mapping[str, float] | None = None) -> None:
    """Writes a model, without the paths of the machine that trained it."""
    flat = traverse_util.flatten_dict(predictor.variables, sep="/")
    # safetensors writes a view's memory as it lies, whatever its strides.
    arrays = {str(name): np.asarray(array, order="C") for name, array in flat.items()}
    header = Header(
        classes=predictor.classes,
        experiment=predictor.experiment.without_paths().settings(),
        trained_on=tuple(predictor.trained_on),
        results=dict(results or {}),
    )
    header.checksum = _checksum(arrays, header)
    text = json.dumps(header.model_dump())
    storage.write_whole(path, safetensors.numpy.save(arrays, {"pcnets": text}))


def load(source: str | os.PathLike[str], /, *, model: nn.Module | None = None) -> Predictor:
    """Opens a trained model.

    Args:
        source: A shipped model's name, a finished run's folder, a `.safetensors` file, or the
            result of `pcnets.train`.
        model: Your own module, if the run was given one and `source` is only its path.
    """
    given = _located(source)
    path = given / MODEL_FILE if given.is_dir() else given
    header = read_header(path)
    arrays = safetensors.numpy.load_file(path)
    if header.checksum not in (None, _checksum(arrays, header)):
        raise UsageError(f"{path} is damaged: it is not what was saved")
    experiment = Experiment.from_settings(header.experiment).without_paths()
    if (given / CONFIG_FILE).is_file():  # Only the folder knows where the run's data lies.
        experiment = experiment.changed({"data.dir": load_experiment(given / CONFIG_FILE).data.dir})
    variables = _widened(traverse_util.unflatten_dict(arrays, sep="/"))
    module = model or getattr(source, "module", None)
    return Predictor(
        experiment, header.classes, variables, header.trained_on, module, path.absolute()
    )


def pack(
    predictor: Predictor,
    out: str | os.PathLike[str],
    data_dir: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, float]:
    """Writes a model with its parameters in half precision. Returns, and records, its scores."""
    path = storage.free_path(out, overwrite, predictor.path)
    halved = jax.tree.map(lambda array: array.astype(np.float16), predictor.variables["params"])
    variables = {**predictor.variables, "params": halved}
    results = dataclasses.replace(predictor, variables=_widened(variables)).evaluate(data_dir)
    save(dataclasses.replace(predictor, variables=variables), path, results)
    return results


def read_header(path: Path) -> Header:
    """Also checks that the file is as long as its header says."""
    if not path.is_file():
        hint = "A model is a name from `pcnets list`, or the folder of a run that has finished."
        raise UsageError(f"there is no {path}. {hint}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = json.loads((file.metadata() or {})["pcnets"])
        if fields["format_version"] <= FORMAT_VERSION:
            return Header(**fields)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is damaged, or is not a pcnets model: {error}") from error
    raise UsageError(f"{path} was saved by a newer pcnets; upgrade to open it")


def shipped_results() -> dict[str, dict[str, float]]:
    """The test scores of each shipped model."""
    return {name: read_header(path).results for name, path in shipped_models().items()}


def fingerprint(predictor: Predictor) -> str:
    """A key for all that decides a model's predictions."""
    content = hashlib.sha256(repr(predictor.classes).encode())
    for array in jax.tree.leaves(predictor.variables):
        content.update(np.asarray(array).tobytes())
    return storage.digest(content.hexdigest(), predictor.experiment.without_paths())


def _located(source: str | os.PathLike[str]) -> Path:
    path, models = Path(source).expanduser(), shipped_models()
    if isinstance(source, str) and source in models:
        if (path / CONFIG_FILE).exists() or (path / MODEL_FILE).exists():
            raise UsageError(
                f"{source} is both a shipped model and a run in this folder. Write ./{source} "
                f"for the run, or {models[source]} for the shipped one."
            )
        return models[source]
    if source == path.stem and not path.exists():
        raise UsageError(f"there is no {source}, shipped or here. {suggestion(path.stem, models)}")
    return path


def _widened(variables: Any) -> Any:
    return jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == np.float16 else x, variables)


def _checksum(arrays: Mapping[str, np.ndarray], header: Header) -> int:
    facts = header.model_dump(exclude={"checksum"}, exclude_defaults=True)
    return storage.checksum((arrays[name] for name in sorted(arrays)), facts)
