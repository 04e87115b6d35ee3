"""The `[model]` section for a network that is the user's own."""

import copy
import inspect
import json
import re
from typing import Annotated, Any, Self, override

import flax.linen as nn
import pydantic

from pcnets._base.errors import UsageError
from pcnets._base.settings import OWN, UserTable, section
from pcnets.config import code
from pcnets.models import ModelSettings, Sizes


def _as_saved(arguments: dict[str, Any]) -> UserTable:
    """Returns arguments as they will be read back from a file, with lists for tuples."""
    try:
        return UserTable(json.loads(json.dumps(arguments, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"takes finite numbers, text, lists and tables ({error})") from None


@section
class ModelFunctionSettings(ModelSettings):
    """A network from a user's function, which `name` gives as `FILE.py:NAME`."""

    args: Annotated[dict[str, Any], pydantic.AfterValidator(_as_saved)] = pydantic.Field(
        default_factory=UserTable
    )

    @override
    def build(self, sizes: Sizes) -> nn.Module:
        function = code.resolve(self.name)
        code.check_arguments(function, self.name, "sizes", **self.args)
        return checked_module(function(sizes, **copy.deepcopy(self.args)), f"{self.name} must give")


@section
class ModuleSettings(ModelSettings):
    """Stands for a module that was passed to `pcnets.train`, whose code no file holds."""

    name: str = OWN
    module: str = ""  # Its `repr`.

    @classmethod
    def of(cls, module: nn.Module) -> Self:
        text = repr(checked_module(module, "model must be"))
        return cls(module=re.sub(r"# attributes| at 0x\w+|\s", "", text))

    @override
    def build(self, sizes: Sizes) -> nn.Module:
        raise UsageError(
            f"this model is your own {self.module.partition('(')[0]}, whose code no file holds. "
            f"In Python, pass it as model= to pcnets.load or pcnets.train."
        )


def checked_module(module: Any, subject: str) -> nn.Module:
    """Returns a user's module if it can be called as the built-in models are."""
    if not isinstance(module, nn.Module):
        raise UsageError(f"{subject} an instance of a Flax Linen module, got {module!r}")
    try:
        inspect.signature(module.__call__).bind(None, mask=None, train=False)  # pyright: ignore[reportAttributeAccessIssue]
    except TypeError:
        raise UsageError(
            f"{type(module).__name__}.__call__ must take "
            f"(points, features=None, mask=None, *, train=False)"
        ) from None
    return module
