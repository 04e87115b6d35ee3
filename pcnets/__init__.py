"""Point cloud networks for JAX. Names load on first use, so that `pcnets.ops` stays light."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcnets import layers, models, ops, plot
    from pcnets._base.allocator import keep_freed_memory
    from pcnets._base.errors import UsageError
    from pcnets.config import create_model, load_data
    from pcnets.inference import Gallery, export, load, pack
    from pcnets.io import Cloud, read, write
    from pcnets.training import train

__version__ = "0.2.0"

__all__ = [
    "Cloud",
    "Gallery",
    "UsageError",
    "create_model",
    "export",
    "keep_freed_memory",
    "layers",
    "load",
    "load_data",
    "models",
    "ops",
    "pack",
    "plot",
    "read",
    "train",
    "write",
]

_HOMES = {
    "Cloud": "io",
    "Gallery": "inference",
    "UsageError": "_base.errors",
    "create_model": "config",
    "export": "inference",
    "keep_freed_memory": "_base.allocator",
    "load": "inference",
    "load_data": "config",
    "pack": "inference",
    "read": "io",
    "train": "training",
    "write": "io",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"pcnets.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"pcnets.{name}")
    raise AttributeError(f"module 'pcnets' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
