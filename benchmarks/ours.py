"""pcnets as users call it, with its kernels or as plain JAX."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.measure import Work
from benchmarks.sizes import BALL_K, CENTERS, NEAREST_K, RADIUS
from pcnets import ops


def sample(clouds: np.ndarray, _: str, plain: bool) -> Work:
    return _timed(plain, lambda points: ops.farthest_point_sample(points, CENTERS), clouds)


def ball(clouds: np.ndarray, _: str, plain: bool) -> Work:
    return _timed(
        plain, lambda p: ops.ball_query(p, p[:, :CENTERS], radius=RADIUS, k=BALL_K), clouds
    )


def nearest(clouds: np.ndarray, _: str, plain: bool) -> Work:
    return _timed(plain, lambda p: ops.nearest_neighbors(p, p[:, :CENTERS], k=NEAREST_K), clouds)


def kdtree(clouds: np.ndarray, _: str, plain: bool) -> Work:
    return _timed(plain, ops.build_kdtree, clouds)


def network(clouds: np.ndarray, _: str, plain: bool, name: str, train: bool) -> Work:
    """A forward pass, or the training loop's own step. Neither augments, as PyTorch's does not."""
    from pcnets import config, data
    from pcnets.training.step import Learner

    experiment = config.load_experiment(f"modelnet40_{name}")
    experiment = dataclasses.replace(experiment, augment=data.Augmentation())
    learner = Learner(experiment, config.create_model(experiment), total_steps=1000)
    labels = np.arange(len(clouds), dtype=np.int32) % 40
    batch = jax.device_put(data.Batch(clouds, np.ones(clouds.shape[:2], bool), labels))
    state = learner.initial_state(batch)
    if not train:
        return _timed(plain, learner.model.apply, state.variables, batch.points)

    def step() -> None:
        nonlocal state
        with _form(plain):
            state, _ = jax.block_until_ready(learner.step(state, batch, np.int32(0)))

    return step


def _timed(plain: bool, function: Callable[..., Any], *arguments: Any) -> Work:
    arguments = jax.device_put(arguments)
    with _form(plain):
        compiled = jax.jit(function).lower(*arguments).compile()
    return lambda: jax.block_until_ready(compiled(*arguments))


def _form(plain: bool) -> contextlib.AbstractContextManager[Any]:
    return ops.pure() if plain else contextlib.nullcontext()
