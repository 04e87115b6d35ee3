"""`model.safetensors`: the variables by path, and the rest of a model as text in the header."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pydantic
import safetensors.numpy
from flax import traverse_util

from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets._base.fingerprint import fingerprint
from pcnets.config import code, schema

if TYPE_CHECKING:  # A predictor reads its pose network with this module.
    from pcnets.inference.pipeline import InputOptions
    from pcnets.inference.predictor import Predictor

MODEL_FILE = "model.safetensors"
FORMAT_VERSION = 2


class Header(pydantic.BaseModel):
    """All of a model but its arrays. The checksum leaves out defaults, so those never change.

    Attributes:
        results: The test metrics of a packed model.
        code: The source of a network that is built by a user's file, by file name.
    """

    format_version: int = 1
    classes: tuple[str, ...]
    experiment: dict[str, Any]
    trained_on: tuple[str, ...] = ()
    results: dict[str, int | float] = {}
    code: dict[str, str] = {}
    checksum: int | None = None


def write(
    predictor: Predictor,
    path: Path,
    results: Mapping[str, float] | None = None,
    sources: code.Sources | None = None,
) -> None:
    """Writes a model, without the paths of the machine that trained it."""
    flat = traverse_util.flatten_dict(predictor.variables, sep="/")
    # safetensors writes a view's memory as it lies, whatever its strides.
    arrays = {str(name): np.asarray(array, order="C") for name, array in flat.items()}
    header = Header(
        format_version=FORMAT_VERSION,
        classes=predictor.classes,
        experiment=predictor.experiment.without_paths().settings(),
        trained_on=tuple(predictor.trained_on),
        results=dict(results or {}),
        code=dict(sources or {}),
    )
    header.checksum = _checksum(arrays, header)
    text = json.dumps(header.model_dump())
    storage.write_whole(path, safetensors.numpy.save(arrays, {"pcnets": text}))


def read(path: Path) -> tuple[Header, dict[str, Any]]:
    """Returns a model's header and its variables in float32, or raises if the file is damaged."""
    header, arrays = read_header(path), safetensors.numpy.load_file(path)
    if header.checksum not in (None, _checksum(arrays, header)):
        raise UsageError(f"{path} is damaged: it is not what was saved")
    return header, in_float32(traverse_util.unflatten_dict(arrays, sep="/"))


def read_header(path: Path) -> Header:
    """Returns a model's header, and checks that the file is as long as that says."""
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


def in_float32(variables: Any) -> Any:
    """Widens the arrays that are in half precision."""
    return jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == np.float16 else x, variables)


def model_key(predictor: Predictor) -> str:
    """Returns a hash of all that decides a model's predictions."""
    content = hashlib.sha256(repr(predictor.classes).encode())
    for array in jax.tree.leaves(predictor.variables):
        content.update(np.asarray(array).tobytes())
    experiment = predictor.experiment.without_paths()
    # Without defaults, so that a new setting in a later version changes no key.
    settings = [
        pydantic.TypeAdapter[Any](schema.built_in(section)).dump_python(
            section, exclude_defaults=True
        )
        for section in (experiment.model, experiment.data, experiment.task, experiment.evaluate)
    ]
    return storage.digest(content.hexdigest(), settings, fingerprint(predictor.module))


def results_key(predictor: Predictor, options: InputOptions, *more: object) -> str:
    """Returns a hash of all that decides the results for an input, but the input itself."""
    given = {name: value for name, value in options._asdict().items() if value}
    return storage.digest(model_key(predictor), given, *more)


def _checksum(arrays: Mapping[str, np.ndarray], header: Header) -> int:
    facts = header.model_dump(exclude={"checksum"}, exclude_defaults=True)
    return storage.checksum((arrays[name] for name in sorted(arrays)), facts)
