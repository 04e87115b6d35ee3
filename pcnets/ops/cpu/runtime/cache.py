"""Keeps compiled kernels in pcnets' own cache folder, through Numba's cache classes."""

import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, override

import filelock
from numba import types
from numba.core import caching
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys

from pcnets._base import storage


def load_or_compile(function: Callable[[int], int], name: str) -> Any:
    """Returns `function` as a C callback from one word to another.

    Args:
        function: May close over plain values only, or Numba cannot cache it.
        name: Names its cache files, and must be unique to it.

    Raises:
        UsageError: If the cache cannot be made or is damaged.
    """
    function.__qualname__ = name
    folder = _folder()
    # Numba's cache is not safe between processes. A lock for each name lets them compile
    # different kernels at the same time.
    with filelock.FileLock(folder / f"{name}.lock"):
        callback = _Callback(function, ((types.int64,), types.int64), {}, {"error_model": "numpy"})
        callback.enable_caching()
        try:
            callback.compile()
        except (EOFError, pickle.UnpicklingError) as error:
            raise storage.damaged(folder) from error
    return callback


@functools.cache
def source_digest() -> str:
    """Returns a hash of all kernel sources. Numba would miss an edit to a function's callees."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return storage.digest(*(path.read_bytes() for path in sources))


def _folder() -> Path:
    return storage.cache_dir("kernels")


class _Locator(caching._CacheLocator):
    """Chooses the folder without `NUMBA_CACHE_DIR`, which would move every library's cache."""

    @override
    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> Self:
        return cls()

    @override
    def get_cache_path(self) -> Any:
        return str(_folder())

    @override
    def get_source_stamp(self) -> Any:
        return source_digest()

    @override
    def get_disambiguator(self) -> Any:
        return "0"  # Names are unique already.


class _Serializer(caching.CompileResultCacheImpl):
    _locator_classes: Any = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _Serializer

    @override
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first loads all that Numba needs to compile, which takes half a second.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


class _Callback(CFunc):
    _pyfunc: Any  # Set by the base class.

    @override
    def enable_caching(self) -> None:
        self._cache = _Cache(self._pyfunc)
