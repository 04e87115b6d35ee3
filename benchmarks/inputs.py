"""The device and the clouds. These run in a process of their own, to keep the parent small."""

import os

import numpy as np


def device() -> tuple[str, str]:
    """The device that JAX finds, by PyTorch's name for it, and a line that describes it."""
    import jax

    first = jax.devices()[0]
    name = "cuda" if first.platform == "gpu" else "cpu"
    return name, f"{first.device_kind}, {os.cpu_count()} CPU cores, jax {jax.__version__}"


def clouds(data_dir: str | None, count: int) -> np.ndarray:
    """Test shapes of 1,024 points in the unit ball, in no particular point order."""
    from pcnets import data
    from pcnets.data import transforms

    settings = data.DataSettings(name="modelnet40" if data_dir else "shapes", dir=data_dir)
    shapes = data.load_test(settings)
    rng = np.random.default_rng(0)
    items = rng.choice(len(shapes), count, replace=count > len(shapes))
    batch = transforms.normalize(data.evaluation_batch(shapes, items, count, settings, 0), "ball")
    return np.stack([rng.permutation(cloud) for cloud in np.asarray(batch.points)])
