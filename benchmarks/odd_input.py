"""Times each operator on a scan, and on the same scan made odd: `python -m benchmarks.odd_input`.

It prints each time as a multiple of the usual one, and fails if any is above three. Times are CPU
seconds of the whole process, so other work on the machine disturbs them little.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from scipy.spatial import KDTree

import pcnets
from benchmarks import inputs
from pcnets import ops

type Oddity = Callable[[np.ndarray, np.random.Generator], np.ndarray]

MOST = 3.0
_NEIGHBORS, _MANY_NEIGHBORS = 32, 256


def _replaced(share: float, values: Callable[[np.ndarray, np.random.Generator], Any]) -> Oddity:
    """Replaces a random share of the points, and at least one."""

    def oddity(cloud: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows = rng.choice(len(cloud), max(int(share * len(cloud)), 1), replace=False)
        changed = cloud.copy()
        changed[rows] = values(cloud[rows], rng)
        return changed

    return oddity


def _scattered(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=points.shape) * 10 ** rng.uniform(2, 12, (len(points), 1))


ODDITIES: dict[str, Oddity] = {
    "One stray": _replaced(0, lambda *_: 1e9),
    "1 % strays": _replaced(0.01, _scattered),
    "Half at the origin": _replaced(0.5, lambda *_: 0),
    "Each 100 times": lambda cloud, _: np.resize(cloud[: len(cloud) // 100], cloud.shape),
    "One point": lambda cloud, _: np.ones_like(cloud),
    "Plane": lambda cloud, _: cloud * np.array([1, 1, 0], np.float32),
    "Line": lambda cloud, _: cloud[:, :1] * np.array([0.6, 0.64, 0.48], np.float32),
}


def operators(usual: np.ndarray) -> dict[str, Callable[[np.ndarray], Any]]:
    """Returns the calls to time. A ball holds about as many of the usual points as it may keep."""
    count, tree = len(usual), KDTree(usual, balanced_tree=False)
    radius = float(np.median(np.asarray(tree.query(usual[:: count // 200], _NEIGHBORS)[0])[:, -1]))
    features = np.ones((count, 8), np.float32)[::4]
    leaves = 1 << count.bit_length() - 1
    return {
        "farthest_point_sample": lambda x: ops.farthest_point_sample(x, count // 16),
        "canonical_order": lambda x: ops.canonical_order(x, count // 16),
        "ball_query": lambda x: ops.ball_query(x, x[::4], radius=radius, k=_NEIGHBORS),
        "ball_query, shell": lambda x: ops.ball_query(
            x, x[::4], radius=2 * radius, min_radius=radius, k=_NEIGHBORS
        ),
        "nearest_neighbors, 16": lambda x: ops.nearest_neighbors(x, x[::4], k=16),
        "nearest_neighbors, 256": lambda x: ops.nearest_neighbors(x, x[::32], k=_MANY_NEIGHBORS),
        "interpolate": lambda x: ops.interpolate(x[::4], features, x),
        "build_kdtree": lambda x: ops.build_kdtree(x[:leaves]),
    }


def sweep(usual: np.ndarray, repeats: int) -> dict[str, list[float]]:
    """Returns each operator's best seconds on the usual cloud, and then on each odd one."""
    clouds = [usual, *(oddity(usual, np.random.default_rng(0)) for oddity in ODDITIES.values())]
    times = {}
    for name, call in operators(usual).items():
        jax.block_until_ready(call(usual))
        rounds = [[_seconds(call, cloud) for cloud in clouds] for _ in range(repeats)]
        times[name] = np.min(rounds, axis=0).tolist()
    return times


def against_scipy(usual: np.ndarray, repeats: int) -> tuple[float, float]:
    """Returns our seconds and SciPy's for many neighbors, each with the time to build its tree."""
    calls = (
        lambda x: ops.nearest_neighbors(x, x[::32], k=_MANY_NEIGHBORS),
        lambda x: KDTree(x, balanced_tree=False).query(x[::32], _MANY_NEIGHBORS),
    )
    ours, theirs = np.min([[_seconds(call, usual) for call in calls] for _ in range(repeats)], 0)
    return ours, theirs


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", help="a point cloud file; by default, generated hills")
    parser.add_argument("--points", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args(arguments)
    pcnets.keep_freed_memory()

    worst = 0.0
    for count in options.points:
        usual = inputs.scan(options.scan, count)[0]
        print(f"\n| {count:,} points | Usual, ms | {' | '.join(ODDITIES)} |")
        print("|---" * (2 + len(ODDITIES)) + "|")
        for name, (seconds, *odd) in sweep(usual, options.repeats).items():
            ratios = " | ".join(f"{each / seconds:.1f}" for each in odd)
            print(f"| {name} | {1000 * seconds:,.0f} | {ratios} |")
            worst = max(worst, max(odd) / seconds)
        ours, theirs = against_scipy(usual, options.repeats)
        print(f"\nFor {_MANY_NEIGHBORS} neighbors SciPy takes {theirs / ours:.1f} times as long.")
    print(f"\nThe worst is {worst:.1f} times the usual, and {MOST:g} is the most allowed.")
    return int(worst > MOST)


def _seconds(call: Callable[[np.ndarray], Any], cloud: np.ndarray) -> float:
    start = time.process_time()
    jax.block_until_ready(call(cloud))
    return time.process_time() - start


if __name__ == "__main__":
    sys.exit(main())
