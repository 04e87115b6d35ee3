"""Lets pcnets run without Numba, which may be missing, broken, or behind NumPy's releases."""

import functools
import importlib
from typing import Any, NoReturn

from pcnets._base.errors import first_line
from pcnets._base.progress import log


def has_kernels() -> bool:
    """Returns whether kernels can be compiled, and logs once why they cannot."""
    if problem := _problem():
        _remark(problem)
    return not problem


def stand_in(name: str) -> Any:
    """The `__getattr__` of a package of kernels, whose modules cannot be imported without Numba.

    `from package import module` then gives a stand-in, which `by_platform` never calls.
    """
    if name.startswith("_") or not _problem():
        raise AttributeError(name)
    return _Absent()


class _Absent:
    def __getattr__(self, name: str) -> Any:
        def kernel(*arguments: Any, **options: Any) -> NoReturn:
            raise ImportError(f"{name} needs Numba: {_problem()}")

        return kernel


@functools.cache
def _problem() -> str:
    try:
        numba = importlib.import_module("numba")
    except (ImportError, OSError) as error:  # The second if LLVM's library does not load.
        return first_line(error)
    return "NUMBA_DISABLE_JIT is set" if numba.config.DISABLE_JIT else ""


@functools.cache
def _remark(problem: str) -> None:
    log.warning(f"Numba cannot be used ({problem}), so work on the CPU is several times slower.")
