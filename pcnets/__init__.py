"""Point cloud networks for JAX. Names load on first use, so that `pcnets.ops` stays light."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcnets import layers, models, ops
    from pcnets.config import create_model
    from pcnets.errors import UsageError
    from pcnets.inference import load
    from pcnets.training import train

__all__ = ["UsageError", "create_model", "layers", "load", "models", "ops", "train"]

_HOMES = {
    "UsageError": "errors",
    "create_model": "config",
    "load": "inference",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"pcnets.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"pcnets.{name}")
    raise AttributeError(f"module 'pcnets' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
