"""Runs one contender in a fresh process, so that its memory is its own."""

import concurrent.futures
import importlib
import importlib.util
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar
from unittest import mock

import numpy as np

Result = TypeVar("Result")
Work = Callable[[], object]  # Returns only when the result is ready.

# glibc would hand each large tensor's pages back to the system, which slows PyTorch severalfold.
_KEEP_PAGES = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "MALLOC_ARENA_MAX": "1",
}
_LEAST_REPEATS, _LEAST_SECONDS = 3, 1.0


class Contender(NamedTuple):
    """`benchmarks.<module>.<function>(clouds, device, *arguments)` gives the work to time."""

    name: str
    function: str
    arguments: tuple[Any, ...] = ()
    needs: tuple[str, ...] = ()

    def is_installed(self) -> bool:
        return all(importlib.util.find_spec(package) for package in self.needs)


class Measurement(NamedTuple):
    """The best time, and the peak bytes of the whole process and of its accelerator."""

    seconds: float
    peak: int
    device_peak: int

    @classmethod
    def best(cls, turns: Sequence["Measurement"]) -> "Measurement":
        return cls(*map(min, zip(*turns, strict=True)))


def measure(contender: Contender, clouds: np.ndarray, device: str) -> Measurement:
    """One turn of a contender. Only PyTorch has its allocator tuned."""
    with mock.patch.dict(os.environ, _KEEP_PAGES if "torch" in contender.needs else {}):
        return in_fresh_process(_measure, contender, clouds, device)


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _measure(contender: Contender, clouds: np.ndarray, device: str) -> Measurement:
    module, _, function = f"benchmarks.{contender.function}".rpartition(".")
    work = getattr(importlib.import_module(module), function)(clouds, device, *contender.arguments)
    work()  # Compiles.
    times = []
    while len(times) < _LEAST_REPEATS or sum(times) < _LEAST_SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return Measurement(min(times), peak, _device_peak(device))


def _device_peak(device: str) -> int:
    if device != "cpu" and (jax := sys.modules.get("jax")):
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    if device != "cpu" and (torch := sys.modules.get("torch")):
        return torch.cuda.max_memory_allocated()
    return 0
