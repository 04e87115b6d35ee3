"""Keeps compiled kernels in pcnets' own cache folder, through Numba's cache classes."""

import contextlib
import functools
import inspect
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, override

import filelock
import numba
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
        UsageError: If the cache is damaged.
    """
    callback: Any = CFunc(function, ((types.int64,), types.int64), {}, {"error_model": "numpy"})
    with contextlib.ExitStack() as held:
        if cache := _cache_of(function, name):
            callback._cache = cache
            with contextlib.suppress(OSError):  # The cache will report it.
                held.enter_context(cache.lock)  # Other processes wait, and need not compile.
        callback.compile()
    return callback


def on_host[Function: Callable[..., Any]](function: Function) -> Function:
    """Marks a kernel that Python calls with NumPy arrays. It may allocate, and frees the GIL."""
    kernel: Any = numba.njit(nogil=True, error_model="numpy")(function)
    sources = digest_of(Path(inspect.getfile(function)).parent)
    if cache := _cache_of(function, f"{function.__name__}_{sources}"):
        kernel._cache = cache
    return kernel


@functools.cache
def source_digest() -> str:
    """Returns a hash of all kernel sources. Numba would miss an edit to a function's callees."""
    return digest_of(Path(__file__).parents[1])


def digest_of(package: Path) -> str:
    """Returns a hash of a package's sources."""
    return storage.digest(*(path.read_bytes() for path in sorted(package.rglob("*.py"))))


def _cache_of(function: Callable[..., Any], name: str) -> _Cache | None:
    function.__qualname__ = name
    return _Cache(function) if storage.lasting_cache_dir("kernels") else None


class _Locator(caching._CacheLocator):
    """Chooses the folder without `NUMBA_CACHE_DIR`, which would move every library's cache."""

    def __init__(self) -> None:
        self._folder = storage.cache_dir("kernels")

    @override
    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> Self:
        return cls()

    @override
    def get_cache_path(self) -> Any:
        return str(self._folder)

    @override
    def get_source_stamp(self) -> Any:
        return source_digest()

    @override
    def get_disambiguator(self) -> Any:
        return "0"  # Names are unique already.


class _Serializer(caching.CompileResultCacheImpl):
    _locator_classes: Any = (_Locator,)


class _Cache(caching.FunctionCache):
    """Adds a lock for each function, since Numba's cache is not safe between processes."""

    _impl_class = _Serializer

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.lock = filelock.FileLock(Path(self.cache_path, f"{function.__qualname__}.lock"))

    @override
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first loads all that Numba needs to compile, which takes half a second.
        rtsys.initialize(target_context)
        return self._attempt(self._load_overload, sig, target_context)

    @override
    def save_overload(self, sig: Any, data: Any) -> None:
        self._attempt(self._save_overload, sig, data)

    def _attempt(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with self.lock:
                return action(*arguments)
        except (EOFError, pickle.UnpicklingError) as error:
            raise storage.damaged(Path(self.cache_path)) from error
        except OSError as error:  # Such as a full disk.
            storage.warn_not_cached(error)
            return None
