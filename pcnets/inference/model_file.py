"""`model.safetensors`: the variables by path, and the rest of a model as text in the header."""

import hashlib
import json
import os
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from pcnets import storage
from pcnets.config import CONFIG_FILE, Experiment, load_experiment
from pcnets.errors import UsageError
from pcnets.inference.predictor import Predictor

MODEL_FILE = "model.safetensors"
FORMAT_VERSION = 1


def save(predictor: Predictor, path: Path) -> None:
    """Writes a model, without the paths of the machine that trained it."""
    experiment = predictor.experiment.changed({"data.dir": None, "train.init_from": None})
    header = {
        "format_version": FORMAT_VERSION,
        "classes": predictor.classes,
        "experiment": experiment.settings(),
        "trained_on": list(predictor.trained_on),
    }
    flat = traverse_util.flatten_dict(predictor.variables, sep="/")
    # safetensors writes a view's memory as it lies, whatever its strides.
    arrays = {str(name): np.asarray(array, order="C") for name, array in flat.items()}
    storage.write_whole(path, safetensors.numpy.save(arrays, {"pcnets": json.dumps(header)}))


def fingerprint(predictor: Predictor) -> str:
    """A key for all that decides a model's predictions."""
    content = hashlib.sha256(repr(predictor.classes).encode())
    for array in jax.tree.leaves(predictor.variables):
        content.update(np.asarray(array).tobytes())
    return storage.digest(content.hexdigest(), predictor.experiment.changed({"data.dir": None}))


def load(source: str | os.PathLike[str], /, *, model: nn.Module | None = None) -> Predictor:
    """Opens the model in a finished run's folder, or a `model.safetensors` file.

    Args:
        source: The folder or file, or the result of `pcnets.train`.
        model: Your own module, if the run was given one and `source` is only its path.
    """
    path = Path(source).expanduser()
    run_config = path / CONFIG_FILE
    if path.is_dir():
        path /= MODEL_FILE
    if not path.is_file():
        raise UsageError(f"there is no {path}. A model is the folder of a run that has finished.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["pcnets"])
            arrays = file.get_tensors()
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise UsageError(f"{path} is damaged, or is not a pcnets model: {error}") from error
    if header["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{path} was saved by a newer pcnets; upgrade to open it")
    experiment = Experiment.from_settings(header["experiment"])
    if run_config.is_file():  # Only the folder knows where the run's data lies.
        experiment = experiment.changed({"data.dir": load_experiment(run_config).data.dir})
    variables = traverse_util.unflatten_dict(arrays, sep="/")
    module = model or getattr(source, "module", None)
    return Predictor(
        experiment, tuple(header["classes"]), variables, header.get("trained_on", ()), module
    )
