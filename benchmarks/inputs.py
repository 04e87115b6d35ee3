"""The device and the clouds. These run in a process of their own, to keep the parent small."""

import os
from pathlib import Path
from typing import Any

import numpy as np


def device() -> tuple[str, str]:
    """The device that JAX finds, by PyTorch's name for it, and a line that describes it."""
    import jax

    first = jax.devices()[0]
    name = "cuda" if first.platform == "gpu" else "cpu"
    return name, f"{first.device_kind}, {os.cpu_count()} CPU cores, jax {jax.__version__}"


def shapes(data_dir: str | None, count: int, points: int) -> np.ndarray:
    """Test shapes in the unit ball, in no particular point order. Further points are jittered."""
    from pcnets import data

    settings = data.ObjectSettings(name="modelnet40" if data_dir else "shapes", dir=data_dir)
    split, rng = data.load_test(data.Shapes, settings), np.random.default_rng(0)
    items = rng.choice(len(split), count, replace=count > len(split))
    batch = next(split.select(items).batches(count))
    clouds = np.stack(
        [np.resize(rng.permutation(each), (points, 3)) for each in np.asarray(batch.points)]
    )
    clouds[:, settings.num_points :] += rng.normal(0, 0.01, clouds[:, settings.num_points :].shape)
    return clouds


def scan(path: str | None, points: int | None) -> np.ndarray:
    """A batch of one scan, in its own order, which is laid side by side until it has `points`."""
    import pcnets

    cloud = pcnets.read(path).points if path else _hills()
    cloud = cloud[np.isfinite(cloud).all(axis=1)]
    return side_by_side(cloud - cloud.mean(axis=0), points or len(cloud))[None].astype(np.float32)


def side_by_side(cloud: np.ndarray, points: int) -> np.ndarray:
    copies, step = -(-points // len(cloud)), np.ptp(cloud, axis=0) * [1.05, 1.05, 0]
    places = np.divmod(np.arange(copies), int(np.ceil(copies**0.5)))
    shifts = np.column_stack([*places, np.zeros(copies)]) * step
    return (shifts[:, None] + cloud).reshape(-1, 3)[:points]


def write_survey(path: Path, cloud: Any, points: int) -> None:
    """Writes copies of a cloud edge to edge, one at a time so that they take no memory."""
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=6 if cloud.colors is None else 7)
    header.scales = np.full(3, 0.001)
    tile: Any = laspy.ScaleAwarePointRecord.zeros(len(cloud.points), header=header)
    for name in cloud.fields.keys() & set(header.point_format.dimension_names):
        tile[name] = cloud.fields[name]
    own, copies = cloud.points - cloud.points.min(axis=0), -(-points // len(tile))
    with laspy.open(path, "w", header=header) as writer:
        for number in range(copies):
            place = *divmod(number, int(np.ceil(copies**0.5))), 0
            tile.x, tile.y, tile.z = (own + own.max(axis=0) * place).T
            writer.write_points(tile[: points - number * len(tile)])


def _hills() -> np.ndarray:
    x, y = np.random.default_rng(0).uniform(0, 15, (2, 100_000))
    return np.column_stack([x, y, np.sin(x) * np.cos(y)])
