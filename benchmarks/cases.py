"""What is timed, and against whom. Ours comes first."""

from typing import NamedTuple

from benchmarks.measure import Contender


class Case(NamedTuple):
    name: str
    batch_size: int
    contenders: list[Contender]


def _operator(name: str, function: str, peers: dict[str, tuple[str, ...]]) -> Case:
    contenders = [
        Contender("pcnets", f"ours.{function}", (False,)),
        Contender("plain JAX", f"ours.{function}", (True,)),
        *(
            Contender(peer, f"peers.{needs[0]}_{function}", (), needs)
            for peer, needs in peers.items()
        ),
    ]
    return Case(name, 16, contenders)


def _network(name: str, model: str, train: bool) -> Case:
    contenders = [
        Contender("pcnets", "ours.network", (False, model, train)),
        Contender("plain JAX", "ours.network", (True, model, train)),
        Contender("PyTorch", "pytorch.network", (model, train), ("torch", "fpsample")),
    ]
    return Case(f"{name} {'training' if train else 'inference'}", 16, contenders)


_CLUSTER = {"torch-cluster": ("torch_cluster", "torch")}

CASES = [
    _operator("512 farthest points", "sample", {"fpsample": ("fpsample",), **_CLUSTER}),
    _operator("512 balls, r 0.2, k 32", "ball", {"SciPy": ("scipy",), **_CLUSTER}),
    _operator("512 x 16 nearest", "nearest", {"SciPy": ("scipy",), **_CLUSTER}),
    *(_network(model.upper(), model, train) for model in ("ssg", "msg") for train in (False, True)),
]
