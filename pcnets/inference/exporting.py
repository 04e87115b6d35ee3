"""A whole network, geometry included, as a program for ONNX Runtime or for JAX alone."""

import importlib.util
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from pcnets import ops
from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets.data import Batch, Parts
from pcnets.inference.forward import Program
from pcnets.inference.predictor import Predictor
from pcnets.inference.prepared import exported_inputs

_PLATFORMS = "cpu", "cuda", "rocm", "tpu"
_OF_OBJECTS = (
    "Turn the object so that z is up and it is posed as in training, subtract its mean, and draw "
    "data.num_points points at random, from a mesh by area. Fill up with rows of NaN."
)
_OF_SCANS = (
    "In metres with z up, thin the scan to data.voxel_size, and compute data.features and "
    "data.context. A tile is the data.num_points voxels nearest to a place, less their median, "
    "over data.radius. Fill up with rows of NaN."
)


def export(
    predictor: Predictor,
    out: str | os.PathLike[str],
    *,
    batch_size: int = 1,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes a model with its geometry and weights, as ONNX or as a `jax.export` function.

    It takes `points`, then those of `normals`, `features` and `category` that the model reads, as
    `Predictor.prepare` gives them. It normalises, and gives the scores of a single vote.

    Args:
        predictor: The model.
        out: The file to write, which ends in `.onnx` or `.jax`.
        batch_size: How many clouds it takes at once.
        overwrite: Whether to replace an existing file.

    Returns:
        The file's name, and the function's inputs, outputs and classes.

    Raises:
        UsageError: For another suffix, or a module of your own that ONNX cannot express.
    """
    suffix = Path(out).suffix.lower()
    if suffix not in (".onnx", ".jax"):
        raise UsageError(f"an export's name must end in .onnx or .jax, got {out}")
    if suffix == ".onnx" and not importlib.util.find_spec("onnx"):
        raise UsageError('writing ONNX needs an extra: pip install "pcnets[onnx]"')
    if batch_size < 1:
        raise UsageError(f"batch_size must be at least 1, got {batch_size}")
    path, predictor = storage.free_path(out, overwrite, predictor.path), predictor.as_it_predicts
    blank = predictor.experiment.empty_split(predictor.classes).blank_batch(batch_size)
    inputs = exported_inputs(blank)
    network = jax.jit(_network(predictor, list(inputs), blank))

    with ops.pure():
        outputs = jax.tree.leaves(network.eval_shape(*inputs.values()))
        if suffix == ".jax":
            content = jax.export.export(network, platforms=_PLATFORMS)(*inputs.values()).serialize()
        else:
            from pcnets.inference.onnx import to_onnx

            names = predictor.experiment.task.score_names
            content = to_onnx(network, inputs, names, _metadata(predictor))
    storage.write_whole(path, bytes(content))
    return {
        "out": str(path),
        "inputs": {name: _described(array) for name, array in inputs.items()},
        "outputs": list(map(_described, outputs)),
        "classes": list(predictor.classes),
    }


def _network(predictor: Predictor, names: list[str], blank: Batch) -> Callable[..., Any]:
    task, settings = predictor.experiment.task, predictor.experiment.data
    program = Program(predictor.model, task, settings.fit_into, settings.drops_strays)

    def network(*arrays: Any) -> Any:
        given = dict(zip(names, arrays, strict=True))
        mask = jax.numpy.isfinite(given["points"]).all(axis=-1)
        batch = Batch(mask=mask, labels=blank.labels, **given)
        if batch.category is not None:
            allowed = jax.numpy.asarray(Parts(predictor.classes).allowed, np.float32)
            batch = batch._replace(class_weights=allowed[batch.category])
        return task.calibrated(program.scores(predictor.variables, batch))

    return network


def _metadata(predictor: Predictor) -> dict[str, str]:
    experiment = predictor.experiment.without_paths()
    values = {
        "classes": predictor.classes,
        "categories": experiment.empty_split(predictor.classes).categories,
        "settings": {k: v for k, v in experiment.settings().items() if k.startswith("data.")},
    }
    steps = _OF_SCANS if experiment.data.is_cropped else _OF_OBJECTS
    return {name: json.dumps(value) for name, value in values.items()} | {
        "preparation": f"pcnets.load(MODEL).prepare(cloud) gives the inputs. {steps}"
    }


def _described(array: Any) -> str:
    return f"{array.dtype}[{','.join(map(str, array.shape))}]"
