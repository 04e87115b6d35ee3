"""Starting from another model's weights."""

from typing import Any

import numpy as np
from flax import traverse_util

from pcnets import inference
from pcnets._base.errors import UsageError, listed
from pcnets._base.progress import log


def transferred(
    fresh: dict[str, Any], classes: tuple[str, ...], source: inference.Predictor, model: str
) -> dict[str, Any]:
    """Returns `fresh` with the values of a saved model, whose encoder must fit.

    A head of another shape stays fresh, and so does a last layer for other outputs.
    """
    saved: dict[Any, Any] = traverse_util.flatten_dict(source.variables)
    variables: dict[Any, Any] = traverse_util.flatten_dict(fresh)
    if not getattr(source.experiment.data, "keep_size", True):
        # The size is one more input of the first layer, which ignores it at first.
        for path in saved.keys() & variables.keys():
            rows, new_rows = saved[path].shape[:1], variables[path].shape[:1]
            if "levels_0" in path and saved[path].ndim == 2 and new_rows[0] == rows[0] + 1:
                saved[path] = np.pad(saved[path], [(0, 1), (0, 0)])
    shapes = [{path: array.shape for path, array in each.items()} for each in (saved, variables)]
    misfits = sorted({path for path, _ in shapes[0].items() ^ shapes[1].items()})
    if in_encoder := [
        "/".join(path) for path in misfits if "head" not in path and "logits" not in path
    ]:
        raise UsageError(
            f"--init_from: {model} is another network ({source.experiment.model.name}). "
            f"It differs in:{listed(in_encoder[:3])}"
        )
    if any("logits" not in path for path in misfits):
        left_fresh = "head"
    else:
        left_fresh = "logits" if misfits or source.classes != classes else None
    taken = {path: array for path, array in saved.items() if left_fresh not in path}
    exception = f", but for its {left_fresh}" if len(taken) < len(saved) else ""
    log.info(f"Starting from {model}{exception}.")
    return traverse_util.unflatten_dict(variables | taken)
