"""`train.freeze`: the variables that training leaves as they are."""

import contextlib
import dataclasses
import fnmatch
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
from flax import traverse_util

from pcnets._base.errors import UsageError, listed
from pcnets.layers.dense import DenseNorm

type Tree = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Frozen:
    """Patterns of paths such as `encoder/levels_0/*`. One that names a module covers all in it."""

    patterns: tuple[str, ...] = ()

    def check(self, params: Tree) -> None:
        """Raises if a pattern matches no parameter, or if none is left to train."""
        paths: Any = list(traverse_util.flatten_dict(params))
        for pattern in self.patterns:
            if not any(map(Frozen((pattern,))._matches, paths)):
                modules = sorted({"/".join(path[:-1][:2] or path) for path in paths})
                raise UsageError(
                    f"train.freeze: {pattern} matches no parameter. The paths begin with:"
                    f"{listed(modules)}"
                )
        if self.patterns and all(map(self._matches, paths)):
            raise UsageError("train.freeze matches every parameter, which leaves nothing to train")

    def trainable(self, tree: Tree) -> Tree:
        """Returns a collection's variables without the frozen ones."""
        if not self.patterns:
            return tree
        flat: dict[Any, Any] = traverse_util.flatten_dict(tree)
        return traverse_util.unflatten_dict({p: x for p, x in flat.items() if not self._matches(p)})

    def running_statistics(self) -> contextlib.AbstractContextManager[None]:
        """Makes frozen batch norms use their running statistics in training, as they will later."""
        return nn.intercept_methods(self._intercept) if self.patterns else contextlib.nullcontext()

    def _matches(self, path: tuple[str, ...]) -> bool:
        return any(
            fnmatch.fnmatchcase("/".join(path) + "/", pattern.rstrip("/") + ending)
            for pattern in self.patterns
            for ending in ("/", "/*")
        )

    def _intercept(self, method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        module, name = context.module, context.method_name
        if isinstance(module, DenseNorm | nn.BatchNorm) and self._matches((*module.path, "mean")):
            if name == "update_statistics":
                return None
            if name == "arrays":
                return method(train=False)
            if isinstance(module, nn.BatchNorm) and name == "__call__":
                # Flax refuses the option as both an attribute and an argument.
                object.__setattr__(module, "use_running_average", True)
                return method(*args[:1], **kwargs | {"use_running_average": None})
        return method(*args, **kwargs)


def merged(tree: Tree, changes: Tree) -> dict[str, Any]:
    """Returns nested variables with new values for some of them."""
    nested = {k: merged(tree.get(k, {}), v) for k, v in changes.items() if isinstance(v, Mapping)}
    return {**tree, **changes, **nested}
