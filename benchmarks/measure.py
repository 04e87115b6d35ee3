"""Runs one contender in a fresh process, so that its memory is its own."""

import atexit
import concurrent.futures
import contextlib
import importlib
import importlib.util
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

type Work = Callable[[], object]  # Returns only when the result is ready.

# glibc would hand each large tensor's pages back to the system, which slows PyTorch severalfold.
_KEEP_PAGES = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "MALLOC_ARENA_MAX": "1",
}
# Holds each library to what a processor without AVX-512 has. ONNX Runtime has no such switch.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa=AVX2".strip(),
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
_REPEATS, _LEAST_SECONDS, _MOST_SECONDS = 3, 1.0, 6.0
_LONG_SECONDS = 300  # A first call that takes this long gains nothing from a warm-up.


class Unavailable(Exception):
    """A contender cannot run here. The message says what it needs."""


class Contender(NamedTuple):
    """`benchmarks.<module>.<function>(input, device, *arguments)` gives the work to time."""

    name: str
    function: str
    arguments: tuple[Any, ...] = ()
    needs: tuple[str, ...] = ()

    @property
    def is_rival(self) -> bool:
        return bool(self.needs)


class Measurement(NamedTuple):
    """The best time, the time to set up and call once, and the peak host and device bytes."""

    seconds: float
    first: float
    peak: int
    device_peak: int

    @classmethod
    def best(cls, repeats: Sequence[Measurement]) -> Measurement:
        return cls(*map(min, zip(*repeats, strict=True)))


def measure(contender: Contender, given: Any, device: str) -> Measurement:
    """Times a contender once, in a process of its own. Raises `Unavailable` if it cannot run."""
    if missing := [name for name in contender.needs if not importlib.util.find_spec(name)]:
        raise Unavailable(f"needs {', '.join(missing)}")
    allocator = _KEEP_PAGES if "torch" in contender.needs else {}
    # Without cached bytecode, which pip gives its users, a command starts seconds later.
    with _environment(allocator | {"PYTHONDONTWRITEBYTECODE": ""}):
        return in_fresh_process(_measure, contender, given, device)


def in_fresh_process[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def centers_of(clouds: np.ndarray, count: int) -> np.ndarray:
    """Picks random points of each cloud, the same ones for every contender."""
    return clouds[:, np.random.default_rng(0).choice(clouds.shape[1], count, replace=False)]


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Sets variables that a child reads as it starts, which is too early for an initializer."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _measure(contender: Contender, given: Any, device: str) -> Measurement:
    module, _, function = f"benchmarks.{contender.function}".rpartition(".")
    began = time.perf_counter()
    work = getattr(importlib.import_module(module), function)(given, device, *contender.arguments)
    ready = time.perf_counter()
    work()
    done = time.perf_counter()
    first, times = done - began, [done - ready] if done - ready > _LONG_SECONDS else []
    while sum(times) < _LEAST_SECONDS or (len(times) < _REPEATS and sum(times) < _MOST_SECONDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    atexit._run_exitfuncs()  # A worker process would not.
    # A contender that is a command runs in a child process.
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_CHILDREN, resource.RUSAGE_SELF)
    )
    return Measurement(
        min(times), first, peak * (1 if sys.platform == "darwin" else 1024), _device_peak(device)
    )


def _device_peak(device: str) -> int:
    if device != "cpu" and (jax := sys.modules.get("jax")):
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    if device != "cpu" and (torch := sys.modules.get("torch")):
        return torch.cuda.max_memory_allocated()
    return 0
