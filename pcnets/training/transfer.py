"""Starting from another model's weights."""

from typing import Any

from flax import traverse_util

from pcnets import inference
from pcnets._base.errors import UsageError, listed
from pcnets._base.progress import log


def transferred(
    fresh: dict[str, Any], classes: tuple[str, ...], source: inference.Predictor, model: str
) -> dict[str, Any]:
    """Returns `fresh` with the values of a saved model, whose encoder must fit.

    A head of another shape stays fresh, and so does a last layer for other classes.
    """
    saved: dict[Any, Any] = traverse_util.flatten_dict(source.variables)
    variables: dict[Any, Any] = traverse_util.flatten_dict(fresh)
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
        left_fresh = None if source.classes == classes else "logits"
    taken = {path: array for path, array in saved.items() if left_fresh not in path}
    log.info(f"Starting from {model}" + (f", but for its {left_fresh}." if left_fresh else "."))
    return traverse_util.unflatten_dict(variables | taken)
