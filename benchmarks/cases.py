"""What is timed, and against whom. Ours comes first."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import inputs
from benchmarks.measure import Contender

_MILLION = 1_000_000


class Case(NamedTuple):
    """`prepare` gives each contender's first argument, which holds `size` of `unit`."""

    name: str
    prepare: Callable[[], Any]
    size: int
    unit: str
    contenders: list[Contender]


def cases(given: Any) -> Iterator[Case]:
    """Those that the command line's arguments allow."""
    yield from _small_operators(given)
    yield from _large_operators(given)
    yield from _networks(given)
    yield from _exports(given)
    yield from _commands(given)


def _on_shapes(
    given: Any, name: str, batch: int, contenders: list[Contender], points: int = 1024
) -> Case:
    batch = given.batch_size or batch
    prepare = functools.partial(inputs.shapes, given.data_dir, batch, points)
    return Case(f"{name}, batch {batch}", prepare, batch, "clouds", contenders)


def _operator(
    function: str, *sizes: Any, plain: bool = True, cluster: bool = True
) -> list[Contender]:
    peer = "fpsample" if function == "sample" else "scipy"
    contenders = [
        Contender("pcnets", f"ours.{function}", (False, *sizes)),
        Contender("plain JAX", f"ours.{function}", (True, *sizes)) if plain else None,
        Contender(peer, f"peers.{peer}_{function}", sizes, (peer,)),
        Contender(
            "torch-cluster", f"peers.torch_cluster_{function}", sizes, ("torch_cluster", "torch")
        )
        if cluster
        else None,
    ]
    return list(filter(None, contenders))


def _small_operators(given: Any) -> Iterator[Case]:
    yield _on_shapes(given, "512 farthest points", 16, _operator("sample", 512))
    yield _on_shapes(given, "512 balls, r 0.2, k 32", 16, _operator("ball", 512, 0.2, 32))
    yield _on_shapes(given, "16 nearest to 512 points", 16, _operator("nearest", 512, 16))
    yield _on_shapes(given, "kd-tree", 128, _operator("kdtree", cluster=False))


def _large_operators(given: Any) -> Iterator[Case]:
    """Plain JAX and torch-cluster's sampling take points times centers, and are left out."""
    scans = given.scans or [None]
    sizes = [
        (scans[-1], 16_384, 4096),
        *((path, None, 4096) for path in scans),
        (scans[-1], _MILLION, 65_536),
    ]
    for path, points, centers in sizes:
        name = f"{points:,} points" if points else Path(path or "generated scan").name
        prepare = functools.partial(inputs.scan, path, points)
        for title, contenders in {
            "farthest points": _operator("sample", centers, plain=False, cluster=False),
            "balls, r 0.2, k 32": _operator("ball", centers, 0.2, 32, plain=False),
            "x 16 nearest": _operator("nearest", centers, 16, plain=False),
        }.items():
            yield Case(f"{name}: {centers:,} {title}", prepare, centers, "centers", contenders)


def _networks(given: Any) -> Iterator[Case]:
    for name, experiment, batch, points in (
        ("SSG", "modelnet40_ssg", 16, 1024),
        ("MSG", "modelnet40_msg", 16, 1024),
        ("Kd-Net", "modelnet40_kdnet", 128, 1024),
        ("Lite", "modelnet40_lite", 64, 1024),
        ("MRG", "modelnet40_mrg", 8, 1024),
        ("Part SSG", "shapenet_part_ssg", 8, 2048),
        ("Part MSG", "shapenet_part_msg", 8, 2048),
        ("Part Kd-Net", "shapenet_part_kdnet", 8, 3072),
    ):
        for train in (False, True):
            title = f"{name} {'training' if train else 'inference'}"
            contenders = [
                Contender("pcnets", "ours.network", (experiment, train)),
                Contender("pcnets, bfloat16", "ours.network", (experiment, train, "bfloat16")),
            ]
            if name not in ("SSG", "MSG", "Kd-Net"):
                plain = Contender("plain JAX", "ours.network", (experiment, train, "float32", True))
                yield _on_shapes(given, title, batch, [*contenders, plain], points)
                continue
            arguments = experiment, train, "float32", False, False
            default = Contender("pcnets, default allocator", "ours.network", arguments)
            rivals = _rival_networks(experiment, train)
            yield _on_shapes(given, title, batch, [*contenders, default, *rivals], points)
            if name != "MSG" and not train:
                yield _on_shapes(given, title, 1, [*contenders, *rivals])


def _exports(given: Any) -> Iterator[Case]:
    for name in ("modelnet40_lite", "modelnet40_ssg", "modelnet40_kdnet"):
        contenders = [
            Contender("pcnets", "ours.network", (name, False)),
            Contender("pcnets, as ONNX", "ours.onnx_export", (name,), ("onnx", "onnxruntime")),
        ]
        yield _on_shapes(given, f"export of {name}", 1, contenders)


def _rival_networks(experiment: str, train: bool) -> list[Contender]:
    needs = "torch", "fpsample", "scipy"
    rivals = [
        Contender("PyTorch", "pytorch.network", (experiment, train, False), needs),
        Contender("PyTorch, autocast", "pytorch.network", (experiment, train, True), needs),
    ]
    needs += "onnxruntime", "onnxscript"
    onnx = Contender("ONNX Runtime", "onnx_runtime.network", (experiment,), needs)
    return rivals if train else [*rivals, onnx]


def _commands(given: Any) -> Iterator[Case]:
    def alone(name: str, count: int, unit: str, function: str, *arguments: Any) -> Case:
        contender = Contender("pcnets", f"commands.{function}", arguments)
        return Case(name, functools.partial(int, count), count, unit, [contender])

    for suffix in (".ply", ".pcd", ".las", ".laz", ".npy", ".csv"):
        yield alone(f"read {suffix}", _MILLION, "points", "read", suffix)
    if given.data_dir:
        for experiment in ("modelnet40_kdnet", "custom_classification"):
            contenders = [
                Contender("command line", "commands.epoch", (experiment,)),
                Contender("bare steps", "commands.bare_epoch", (experiment,)),
            ]
            yield Case(
                f"epoch of {experiment}",
                functools.partial(str, given.data_dir),
                1,
                "epochs",
                contenders,
            )
        for is_cold in (False, True):
            first = Contender("pcnets", "commands.first_step", ("modelnet40_ssg", is_cold))
            name = f"first step of modelnet40_ssg, {'cold' if is_cold else 'warm'}"
            yield Case(name, functools.partial(str, given.data_dir), 1, "runs", [first])
    for count in (1, 256) if given.classifier else ():
        yield alone(f"predictor on {count} arrays", count, "clouds", "predictor", given.classifier)
    if given.classifier:
        yield alone("retrieve among 1,000 files", 1000, "files", "retrieve", given.classifier)
    for files in (1, 1000) if given.classifier else ():
        yield alone(f"predict {files:,} files", files, "files", "classify", given.classifier)
    for points in (_MILLION, 10 * _MILLION) if given.segmenter else ():
        yield alone(f"label {points:,} points", points, "points", "label", given.segmenter)
    if given.segmenter:
        yield alone("training crops", 3200, "crops", "crops", given.segmenter)
    for points in given.survey_points if given.segmenter else ():
        name, arguments = f"survey of {points:,} points", (given.segmenter, given.block_points)
        yield alone(name, points, "points", "label_survey", *arguments)
