"""The operators of other libraries, at their best settings and with a thread for each core."""

# pyright: reportMissingImports=false

import concurrent.futures
import functools
import os
import timeit
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from benchmarks.measure import Work, centers_of


def fpsample_sample(clouds: np.ndarray, _: str, count: int) -> Work:
    """Its exact method, whose tree may have any height. One cloud cannot use two threads."""
    import fpsample

    tallest = int(np.log2(clouds.shape[1])) - 4
    return _fastest(
        _each_cloud(
            functools.partial(fpsample.bucket_fps_kdline_sampling, n_samples=count, h=height),
            clouds,
        )
        for height in range(max(tallest - 7, 2), tallest)
    )


def scipy_ball(clouds: np.ndarray, _: str, count: int, radius: float, k: int) -> Work:
    """The nearest in each ball, which is quicker for it than the first."""
    return _scipy_search(clouds, count, k=k, distance_upper_bound=radius)


def scipy_nearest(clouds: np.ndarray, _: str, count: int, k: int) -> Work:
    return _scipy_search(clouds, count, k=k)


def scipy_kdtree(clouds: np.ndarray, _: str) -> Work:
    from scipy.spatial import KDTree

    return _each_cloud(lambda cloud: KDTree(cloud, leafsize=1).indices, clouds)


def torch_cluster_sample(clouds: np.ndarray, device: str, count: int) -> Work:
    import torch_cluster

    points, owners = _flat(clouds, device)
    return lambda: torch_cluster.fps(points, owners, count / clouds.shape[1])[-1].item()


def torch_cluster_ball(clouds: np.ndarray, device: str, count: int, radius: float, k: int) -> Work:
    import torch_cluster

    return _cluster_search(
        torch_cluster.radius, clouds, device, count, r=radius, max_num_neighbors=k
    )


def torch_cluster_nearest(clouds: np.ndarray, device: str, count: int, k: int) -> Work:
    import torch_cluster

    return _cluster_search(torch_cluster.knn, clouds, device, count, k=k)


def _scipy_search(clouds: np.ndarray, count: int, **options: Any) -> Work:
    from scipy.spatial import KDTree

    def search(leaf_size: int, cloud: np.ndarray, centers: np.ndarray) -> Any:
        tree = KDTree(cloud, leaf_size, compact_nodes=False, balanced_tree=False)
        return tree.query(centers, workers=-1 if len(clouds) == 1 else 1, **options)

    centers = centers_of(clouds, count)
    return _fastest(
        _each_cloud(functools.partial(search, size), clouds, centers) for size in (16, 64, 256)
    )


def _cluster_search(
    search: Any, clouds: np.ndarray, device: str, count: int, **options: Any
) -> Work:
    (x, x_owners), (y, y_owners) = _flat(clouds, device), _flat(centers_of(clouds, count), device)
    if len(clouds) > 1:
        options |= {"batch_x": x_owners, "batch_y": y_owners}
    return lambda: search(x, y, num_workers=os.cpu_count(), **options)[0, -1].item()


def _fastest(candidates: Iterable[Work]) -> Work:
    return min(candidates, key=lambda work: min(timeit.repeat(work, number=1, repeat=2)))


def _each_cloud(function: Callable[..., Any], *batches: np.ndarray) -> Work:
    threads = concurrent.futures.ThreadPoolExecutor(os.cpu_count())
    return lambda: list(threads.map(function, *batches))


def _flat(clouds: np.ndarray, device: str) -> tuple[Any, Any]:
    import torch

    owners = torch.arange(len(clouds), device=device).repeat_interleave(clouds.shape[1])
    return torch.tensor(clouds.reshape(-1, 3), device=device), owners
