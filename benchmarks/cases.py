"""What is timed, and against whom. Ours comes first."""

from typing import NamedTuple

from benchmarks.measure import Contender


class Case(NamedTuple):
    name: str
    batch_size: int
    contenders: list[Contender]


def _operator(
    name: str, function: str, peers: dict[str, tuple[str, ...]], batch_size: int = 16
) -> Case:
    contenders = [
        Contender("pcnets", f"ours.{function}", (False,)),
        Contender("plain JAX", f"ours.{function}", (True,)),
        *(
            Contender(peer, f"peers.{needs[0]}_{function}", (), needs)
            for peer, needs in peers.items()
        ),
    ]
    return Case(name, batch_size, contenders)


def _network(name: str, model: str, train: bool, batch_size: int) -> Case:
    contenders = [
        Contender("pcnets", "ours.network", (False, model, train)),
        Contender("plain JAX", "ours.network", (True, model, train)),
        Contender("PyTorch", "pytorch.network", (model, train), ("torch", "fpsample", "scipy")),
    ]
    return Case(f"{name} {'training' if train else 'inference'}", batch_size, contenders)


_CLUSTER = {"torch-cluster": ("torch_cluster", "torch")}

CASES = [
    _operator("512 farthest points", "sample", {"fpsample": ("fpsample",), **_CLUSTER}),
    _operator("512 balls, r 0.2, k 32", "ball", {"SciPy": ("scipy",), **_CLUSTER}),
    _operator("512 x 16 nearest", "nearest", {"SciPy": ("scipy",), **_CLUSTER}),
    _operator("kd-tree", "kdtree", {"SciPy": ("scipy",)}, 128),
    *(
        _network(name, model, train, batch_size)
        for name, model, batch_size in (
            ("SSG", "ssg", 16),
            ("MSG", "msg", 16),
            ("Kd-Net", "kdnet", 128),
        )
        for train in (False, True)
    ),
]
