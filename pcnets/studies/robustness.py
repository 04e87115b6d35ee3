"""How a classifier bears other poses, strays, noise and sparse clouds, through `predict`."""

import os
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from pcnets import data
from pcnets._base.errors import UsageError
from pcnets.inference import Predictor
from pcnets.studies.table import Table

type Points = Float[np.ndarray, "n 3"]  # In the unit ball, with z up.


def _with_stray(points: Points, rng: np.random.Generator) -> Points:
    direction = rng.normal(size=3)
    return np.vstack([points[1:], direction / np.linalg.norm(direction) * 2 * rng.uniform(3, 30)])


def _with_outliers(points: Points, rng: np.random.Generator) -> Points:
    outliers = rng.uniform(-1, 1, (-(-len(points) // 100), 3))
    return np.vstack([rng.permutation(points)[len(outliers) :], outliers])


CHANGES: dict[str, Callable[[Points, np.random.Generator], Points]] = {
    "As published": lambda points, _: points,
    "Any heading": lambda points, rng: Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).apply(
        points
    ),
    "y up": lambda points, _: points[:, [0, 2, 1]] * [1, 1, -1],
    "Any rotation": lambda points, rng: Rotation.random(rng=rng).apply(points),
    "One far stray": _with_stray,
    "1 % outliers": _with_outliers,
    "Noise of 0.02": lambda points, rng: rng.normal(points, 0.02),
    "256 points": lambda points, rng: rng.permutation(points)[:256],
}


def table(predictor: Predictor, data_dir: str | os.PathLike[str] | None) -> Table:
    """Returns the accuracy and the mean confidence on the test shapes, after each change."""
    if predictor.experiment.task.kind is not data.Shapes or predictor.experiment.data.axes != 3:
        raise UsageError("the study robustness is for classifiers of shapes with 3 coordinates")
    test, rows = predictor.test_split(data_dir), {}
    assert isinstance(test, data.Shapes)
    predictor = predictor.changed({"data.up_axis": "z"})  # As the split has them.
    clouds = [shape.draw(test.settings.num_points, [0]).points for shape in test.items]
    clouds = [cloud.astype(np.float64) - cloud.mean(axis=0) for cloud in clouds]
    radii = [np.linalg.norm(cloud, axis=1).max() or 1 for cloud in clouds]
    for name, change in CHANGES.items():
        rng = np.random.default_rng(0)
        changed = [
            change(cloud / size, rng) * size for cloud, size in zip(clouds, radii, strict=True)
        ]
        scores = np.array([result.probabilities for result in predictor.predict(changed)])
        rows[name] = {
            "Accuracy": float(np.mean(scores.argmax(axis=1) == test.labels)),
            "Mean confidence": float(scores.max(axis=1).mean()),
        }
    return Table("Test shapes", rows)
