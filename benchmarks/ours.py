"""pcnets as users call it, with its kernels or as plain JAX."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import pcnets
from benchmarks.measure import Unavailable, Work, centers_of
from pcnets import ops
from pcnets._base import storage
from pcnets.ops.cpu.runtime import pairs


def sample(clouds: np.ndarray, _: str, plain: bool, count: int) -> Work:
    return _timed(plain, lambda points: ops.farthest_point_sample(points, count), clouds)


def ball(clouds: np.ndarray, _: str, plain: bool, count: int, radius: float, k: int) -> Work:
    centers = centers_of(clouds, count)
    return _timed(plain, lambda *both: ops.ball_query(*both, radius=radius, k=k), clouds, centers)


def nearest(clouds: np.ndarray, _: str, plain: bool, count: int, k: int) -> Work:
    centers = centers_of(clouds, count)
    return _timed(plain, lambda *both: ops.nearest_neighbors(*both, k=k), clouds, centers)


def kdtree(clouds: np.ndarray, _: str, plain: bool) -> Work:
    return _timed(plain, ops.build_kdtree, clouds)


def network(
    clouds: np.ndarray,
    device: str,
    name: str,
    train: bool,
    precision: str = "float32",
    plain: bool = False,
    keep_memory: bool = True,
) -> Work:
    """A forward pass, or the training loop's own step. Neither augments, as PyTorch's does not."""
    from pcnets import config, data

    bfloat16 = precision == "bfloat16"
    if bfloat16 and device == "cpu" and not pairs.HAS_INSTRUCTIONS:
        raise Unavailable("needs a processor with AVX-512 BF16")
    if keep_memory:
        pcnets.keep_freed_memory()
    jax.config.update("jax_compilation_cache_dir", str(storage.cache_dir("xla")))
    experiment = config.load_experiment(name, {"train.precision": precision})
    experiment = dataclasses.replace(experiment, augment=data.Augmentation())
    outputs = range(data.DATASETS[experiment.data.name].num_classes or 0)
    batch = experiment.empty_split([f"thing/{n}" for n in outputs]).blank_batch(len(clouds))
    labels = np.resize(np.arange(40, dtype=np.int32), batch.labels.shape)
    batch, model = (
        jax.device_put(batch._replace(points=clouds, labels=labels)),
        config.create_model(experiment),
    )
    state, step = stepper(experiment, model, batch)
    if not train:
        with ops.bfloat16(bfloat16):
            return _timed(plain, model.apply, state.variables, batch.points)

    def work() -> None:
        nonlocal state
        with _form(plain):
            state = jax.block_until_ready(step(state, 0))

    return work


def onnx_export(clouds: np.ndarray, device: str, name: str) -> Work:
    """A shipped model's export in ONNX Runtime, with its geometry and stray filter in the graph."""
    import onnxruntime

    if device != "cpu":
        raise Unavailable("is timed on a CPU alone")
    with tempfile.TemporaryDirectory() as folder:
        path = pcnets.export(pcnets.load(name), f"{folder}/model.onnx", batch_size=len(clouds))[
            "out"
        ]
        session = onnxruntime.InferenceSession(path)
    return lambda: session.run(None, {"points": clouds})


def stepper(experiment: Any, model: Any, batch: Any) -> tuple[Any, Callable[[Any, int], Any]]:
    """Returns a first state, and a function that takes the training loop's step on one batch."""
    from pcnets.training.loop import build_trainer
    from pcnets.training.own_code import OwnCode
    from pcnets.training.step import Initializer, Preparer

    preparer, seed = Preparer(model, experiment.augmentation, experiment.data.fit_into), np.int32(0)
    trainer = build_trainer(experiment, model, 100_000, OwnCode())

    def step(state: Any, number: int) -> Any:
        return trainer.step(state, *preparer.inputs([batch], seed, np.int32(number)))[0]

    return trainer.initial_state(Initializer(model).variables(batch, seed)), step


def _timed(plain: bool, function: Callable[..., Any], *arguments: Any) -> Work:
    arguments = jax.device_put(arguments)
    with _form(plain):
        compiled = jax.jit(function).lower(*arguments).compile()
    return lambda: jax.block_until_ready(compiled(*arguments))


def _form(plain: bool) -> contextlib.AbstractContextManager[Any]:
    return ops.pure() if plain else contextlib.nullcontext()
