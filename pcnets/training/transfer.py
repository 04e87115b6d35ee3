"""Starting from another model's weights."""

from typing import Any

from flax import traverse_util

from pcnets import inference, progress
from pcnets.errors import UsageError, listed


def transferred(fresh: dict[str, Any], classes: tuple[str, ...], model: str) -> dict[str, Any]:
    """`fresh` with the values of a saved model. For other classes, the last layer stays fresh."""
    source = inference.load(model)
    saved: dict[Any, Any] = traverse_util.flatten_dict(source.variables)
    variables: dict[Any, Any] = traverse_util.flatten_dict(fresh)
    wanted = [path for path in variables if source.classes == classes or "logits" not in path]
    misfits = [p for p in wanted if p not in saved or saved[p].shape != variables[p].shape]
    if misfits:
        raise UsageError(
            f"--init_from: {model} is another network ({source.experiment.model.name}), "
            f"with nothing that fits:{listed(['/'.join(path) for path in misfits[:3]])}"
        )
    progress.say(f"Starting from {len(wanted)} of {len(variables)} arrays of {model}.")
    return traverse_util.unflatten_dict(variables | {path: saved[path] for path in wanted})
