"""The operators of other libraries. Those that take one cloud get a thread for each core."""

# pyright: reportMissingImports=false

import concurrent.futures
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measure import Work
from benchmarks.sizes import BALL_K, CENTERS, NEAREST_K, RADIUS


def fpsample_sample(clouds: np.ndarray, _: str) -> Work:
    import fpsample

    return _each_cloud(clouds, lambda c: fpsample.bucket_fps_kdline_sampling(c, CENTERS, h=3))


def scipy_ball(clouds: np.ndarray, _: str) -> Work:
    from scipy.spatial import KDTree

    return _each_cloud(
        clouds, lambda c: KDTree(c).query(c[:CENTERS], BALL_K, distance_upper_bound=RADIUS)
    )


def scipy_nearest(clouds: np.ndarray, _: str) -> Work:
    from scipy.spatial import KDTree

    return _each_cloud(clouds, lambda c: KDTree(c).query(c[:CENTERS], NEAREST_K))


def scipy_kdtree(clouds: np.ndarray, _: str) -> Work:
    from scipy.spatial import KDTree

    return _each_cloud(clouds, lambda c: KDTree(c, leafsize=1).indices)


def torch_cluster_sample(clouds: np.ndarray, device: str) -> Work:
    import torch_cluster

    points, owners = _flat(clouds, device)
    return lambda: torch_cluster.fps(points, owners, CENTERS / clouds.shape[1])[-1].item()


def torch_cluster_ball(clouds: np.ndarray, device: str) -> Work:
    import torch_cluster

    (x, x_owners), (y, y_owners) = _flat(clouds, device), _flat(clouds[:, :CENTERS], device)
    return lambda: torch_cluster.radius(x, y, RADIUS, x_owners, y_owners, BALL_K)[0, -1].item()


def torch_cluster_nearest(clouds: np.ndarray, device: str) -> Work:
    import torch_cluster

    (x, x_owners), (y, y_owners) = _flat(clouds, device), _flat(clouds[:, :CENTERS], device)
    return lambda: torch_cluster.knn(x, y, NEAREST_K, x_owners, y_owners)[0, -1].item()


def _each_cloud(clouds: np.ndarray, function: Callable[[np.ndarray], Any]) -> Work:
    threads = concurrent.futures.ThreadPoolExecutor(os.cpu_count())
    return lambda: list(threads.map(function, clouds))


def _flat(clouds: np.ndarray, device: str) -> tuple[Any, Any]:
    import torch

    owners = torch.arange(len(clouds), device=device).repeat_interleave(clouds.shape[1])
    return torch.tensor(clouds.reshape(-1, 3), device=device), owners
