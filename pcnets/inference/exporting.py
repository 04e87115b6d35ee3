"""A whole network, geometry included, as a program that needs only JAX."""

import os
from typing import Any

import jax
import numpy as np

from pcnets import ops
from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets.data import Batch, Parts
from pcnets.inference.forward import Program
from pcnets.inference.predictor import Predictor

_PLATFORMS = "cpu", "cuda", "rocm", "tpu"


def export(
    predictor: Predictor,
    out: str | os.PathLike[str],
    *,
    batch_size: int = 1,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes a model with its geometry and weights as a serialised `jax.export` function.

    The function takes `points`, then those of `normals`, `features` and `category` that the model
    reads. A row of NaN is padding. It normalises, and gives the scores of a single vote.

    Args:
        predictor: The model.
        out: The file to write.
        batch_size: How many clouds the function takes at once.
        overwrite: Whether to replace an existing file.

    Returns:
        The file's name, and the function's inputs, outputs and classes.
    """
    if batch_size < 1:
        raise UsageError(f"batch_size must be at least 1, got {batch_size}")
    path, experiment = storage.free_path(out, overwrite, predictor.path), predictor.experiment
    blank = experiment.empty_split(predictor.classes).blank_batch(batch_size)
    program = Program(
        predictor.model, experiment.task, experiment.data.fit_into, experiment.data.drops_strays
    )
    fields = [
        name
        for name in ("points", "normals", "features", "category")
        if getattr(blank, name) is not None
    ]

    def network(*arrays: Any) -> Any:
        given = dict(zip(fields, arrays, strict=True))
        batch = Batch(
            mask=jax.numpy.isfinite(given["points"]).all(axis=-1), labels=blank.labels, **given
        )
        if batch.category is not None:
            allowed = jax.numpy.asarray(Parts(predictor.classes).allowed, np.float32)
            batch = batch._replace(class_weights=allowed[batch.category])
        return experiment.task.calibrated(program.scores(predictor.variables, batch))

    with ops.pure():
        exported = jax.export.export(jax.jit(network), platforms=_PLATFORMS)(
            *(getattr(blank, name) for name in fields)
        )
    storage.write_whole(path, bytes(exported.serialize()))
    return {
        "out": str(path),
        "inputs": {
            name: each.str_short() for name, each in zip(fields, exported.in_avals, strict=True)
        },
        "outputs": [each.str_short() for each in exported.out_avals],
        "classes": list(predictor.classes),
    }
