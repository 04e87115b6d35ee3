"""Checks and times the device that JAX finds, against the plain forms on the CPU."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from pcnets import inference, ops
from pcnets.data import Batch

_HOPPER = "9.0"  # The compute capability that the Pallas kernel is for.
_CLOUDS, _POINTS, _REPEATS = 8, 1024, 5
_MODELS = "modelnet40_lite", "modelnet40_ssg", "modelnet40_kdnet", "shapenet_part_lite"
_TRAINED = "modelnet40_lite", "modelnet40_kdnet"
# Of the length of the CPU's result. Rounding can give a maximum's gradient to another point.
_EXACT, _ROUNDED, _GRADIENT = 0.0, 1e-3, 2e-2


class Check(NamedTuple):
    """How far one result is from the CPU's, relative to its length, and how long it took."""

    name: str
    difference: float
    tolerance: float
    seconds: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance

    def __str__(self) -> str:
        verdict = "ok" if self.passed else "DIFFERS"
        return f"{self.name:<32}{self.difference:9.1e}{1e3 * self.seconds:10.2f} ms  {verdict}"


class _Case(NamedTuple):
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    tolerance: float


def checks() -> Iterator[Check]:
    """Yields the check of each operator, of some shipped networks, and of their gradients."""
    # On a lattice every distance is exact, so that no device may break a tie in another way.
    points = np.random.default_rng(0).integers(-512, 512, (_CLOUDS, _POINTS, 3)) / np.float32(1024)
    points = points.astype(np.float32)
    for case in (*_operators(points), *_networks(points)):
        yield check(*case)
    if getattr(jax.devices()[0], "compute_capability", None) == _HOPPER:
        with ops.gpu_kernels():
            checked = check(*next(_operators(points))._replace(name="sampling, as one kernel"))
        yield checked


def check(
    name: str, function: Callable[..., Any], arguments: tuple[Any, ...], tolerance: float
) -> Check:
    """Runs a function on the default device, and in its plain form on the CPU, without TF32."""
    with jax.default_matmul_precision("highest"):
        with ops.pure():
            expected = _flat(jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0])))
        call = functools.partial(jax.jit(function), *jax.device_put(arguments))
        found, times = _flat(call()), []
        for _ in range(_REPEATS):
            start = time.perf_counter()
            jax.block_until_ready(call())
            times.append(time.perf_counter() - start)
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    return Check(name, float(difference), tolerance, min(times))


def _operators(points: np.ndarray) -> Iterator[_Case]:
    both = points, points[:, :512]
    for function, options, arguments in (
        (ops.farthest_point_sample, {"num_samples": 512}, (points,)),
        (ops.canonical_order, {"num_samples": 512}, (points,)),
        (ops.ball_query, {"radius": 0.2, "k": 32}, both),
        (ops.nearest_neighbors, {"k": 16}, both),
        (ops.build_kdtree, {}, (points,)),
    ):
        yield _Case(function.__name__, functools.partial(function, **options), arguments, _EXACT)
    yield _Case("interpolate", ops.interpolate, (both[1], both[1] ** 2, points), _ROUNDED)


def _networks(points: np.ndarray) -> Iterator[_Case]:
    for name in _MODELS:
        predictor = inference.load(name)
        yield _Case(name, predictor.model.apply, (predictor.variables, points), _ROUNDED)
        if name in _TRAINED:
            gradient = jax.grad(functools.partial(_loss, predictor))
            arguments = predictor.variables["params"], points
            yield _Case(f"{name}, gradient", gradient, arguments, _GRADIENT)


def _loss(predictor: inference.Predictor, params: Any, points: jax.Array) -> jax.Array:
    batch = Batch(points, np.ones(points.shape[:2], bool), np.arange(len(points)))
    variables, rngs = predictor.variables | {"params": params}, {"dropout": jax.random.key(0)}
    logits, _ = predictor.model.apply(variables, points, train=True, mutable=True, rngs=rngs)
    return predictor.experiment.task.objective(logits, batch)["loss"]


def _flat(results: Any) -> np.ndarray:
    return np.concatenate([np.ravel(each).astype(float) for each in jax.tree.leaves(results)])
