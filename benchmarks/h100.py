"""Compiles each architecture for an H100, which need not be there, and says what a call costs.

It needs `jax[cuda13]`. Nothing is run, so it shows errors, kernels and memory, and never time. It
fails if the plain form of SSG's inference takes too many launches.
"""

import argparse
import functools
import math
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

from pcnets import config, ops
from pcnets.ops.gpu import sampling
from pcnets.training.loop import build_trainer
from pcnets.training.own_code import OwnCode
from pcnets.training.step import Initializer, Preparer

_BATCH, _MOST_SSG_LAUNCHES = 32, 700
_EXPERIMENTS = {
    "SSG": "modelnet40_ssg",
    "MSG": "modelnet40_msg",
    "MRG": "modelnet40_mrg",
    "Lite": "modelnet40_lite",
    "Kd-Net": "modelnet40_kdnet",
    "Part SSG": "shapenet_part_ssg",
    "Part Kd-Net": "shapenet_part_kdnet",
    "Scans": "airborne",
}
# XLA's description of the card, as the text form of its protocol buffer.
_H100 = """
    platform_name: "CUDA"
    device_description_str: "NVIDIA H100 80GB HBM3"
    runtime_version { major: 13 }
    dnn_version_info { major: 9 minor: 22 }
    gpu_device_info {
        cuda_compute_capability { major: 9 }
        core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
        device_memory_size: 84825604096 memory_bandwidth: 3352000000000 l2_cache_size: 52428800
        threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
        registers_per_block_limit: 65536 registers_per_core_limit: 65536
        shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
        shared_memory_per_core: 233472
        block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
    }
"""
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?(%\S+) = (.*?) ([a-z-]+)\(([^)]*)\)(.*)")
_NO_LAUNCH = "parameter", "constant", "bitcast", "tuple", "get-tuple-element", "after-all"


class Cost(NamedTuple):
    """Kernel launches, and the bytes of their operands and results, which bounds what they move."""

    launches: int
    moved: int


def cost_of(text: str) -> Cost:
    """Adds up a compiled program's instructions, with a loop's once for each trip."""
    computations, name = {}, ""
    for line in text.splitlines():
        if line.endswith("{") and not line.startswith(" "):
            name = line.split()[0]
            computations[name] = []
        elif instruction := _INSTRUCTION.fullmatch(line):
            computations[name].append(instruction.groups())

    def launches(name: str) -> Iterator[Cost]:
        sizes = {result: _size(shape) for result, shape, *_ in computations[name]}
        for result, _, kind, operands, attributes in computations[name]:
            if kind == "while":
                (body,) = re.findall(r"body=(%[\w.-]+)", attributes)
                (trips,) = re.findall(r'known_trip_count":\{"n":"(\d+)', attributes) or [1]
                yield from [_total(launches(body))] * int(trips)
            elif kind not in _NO_LAUNCH:
                arrays = [result, *re.findall(r"%[\w.-]+", operands)]
                yield Cost(1, sum(map(sizes.__getitem__, arrays)))

    return _total(launches("ENTRY"))


def _total(costs: Iterator[Cost]) -> Cost:
    return Cost(*map(sum, zip(Cost(0, 0), *costs, strict=True)))


def _size(shape: str) -> int:
    arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shape)
    return sum(
        int(bits or 8) // 8 * math.prod(int(size) for size in sizes.split(",") if size)
        for bits, sizes in arrays
    )


def _calls(title: str) -> Iterator[tuple[str, Callable[..., Any], tuple[Any, ...]]]:
    """Yields a network's inference and its training step, both with their geometry."""
    experiment = config.load_experiment(_EXPERIMENTS[title])
    if experiment.data.is_cropped:
        derived = {"num_points": 4096, "features": [], "feature_means": [], "feature_scales": []}
        experiment = experiment.changed({f"data.{key}": value for key, value in derived.items()})
    classes = [f"thing/{number}" for number in range(4 if experiment.data.is_cropped else 40)]
    model, seed = experiment.build_model(classes), np.int32(0)
    batch = experiment.empty_split(classes).blank_batch(_BATCH)
    variables = jax.eval_shape(Initializer(model).variables, batch, seed)
    preparer = Preparer(model, experiment.augmentation, experiment.data.fit_into)
    trainer = build_trainer(experiment, model, 100_000, OwnCode())

    def infer(variables: Any, batch: Any) -> Any:
        return model.apply(variables, batch.points, **batch.inputs())

    def step(state: Any, batch: Any) -> Any:
        return trainer.step(state, *preparer.inputs([batch], seed, seed))

    yield f"{title} inference", infer, (variables, batch)
    yield f"{title} training", step, (jax.eval_shape(trainer.initial_state, variables), batch)


def _report(title: str, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Cost:
    topology = topologies.get_topology_desc("", "cuda", target_config=_H100, topology="1x1x1")
    sharding = jax.sharding.make_single_device_sharding(topology.devices[0])
    placed = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments
    )
    program: Any = jax.jit(function).lower(*placed).compile({"xla_gpu_autotune_level": 0})
    cost, scratch = cost_of(program.as_text()), program.memory_analysis().temp_size_in_bytes
    print(
        f"| {title} | {cost.launches:,} | {scratch / 1e6:,.0f} | {cost.moved / 1e6:,.0f} |",
        flush=True,
    )
    return cost


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.h100", description=__doc__)
    parser.add_argument("--only", default="", help="compiles the calls that this pattern finds")
    only = parser.parse_args().only
    jax.config.update("jax_platforms", "cpu")
    print(f"| Batch of {_BATCH} | Launches | Scratch, MB | Moved, MB |\n|---|---|---|---|")
    points = np.zeros((_BATCH, 1024, 3), np.float32)
    kernel = functools.partial(sampling.sample_farthest, num_samples=512)
    _report("The sampling kernel", kernel, (points, points[..., 0], np.zeros(_BATCH, np.int32)))
    with ops.gpu_kernels():
        _report("SSG inference with that kernel", *next(_calls("SSG"))[1:])
    with ops.pure():
        calls = (call for title in _EXPERIMENTS for call in _calls(title))
        costs = {call[0]: _report(*call) for call in calls if re.search(only, call[0])}
    if costs.get("SSG inference", Cost(0, 0)).launches > _MOST_SSG_LAUNCHES:
        sys.exit(f"SSG inference takes more than {_MOST_SSG_LAUNCHES} launches")


if __name__ == "__main__":
    main()
