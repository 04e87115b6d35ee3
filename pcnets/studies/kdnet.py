"""Kd-Net's studies: what each ingredient adds, and how the network bears noise and rotation."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Float
from trimesh.transformations import rotation_matrix

from pcnets import data
from pcnets.data.objects.shape import Shape, preprocess
from pcnets.inference import Predictor
from pcnets.io import Cloud
from pcnets.studies.table import Table, Trainer

EXPERIMENT, MOVES_POINTS = "modelnet10_kdnet", True
# The paper does not mirror.
DEFAULTS = {"train.epochs": 50, "train.learning_rate": 3e-3, "augment.mirror": False}

type Points = Float[np.ndarray, "n 3"]
type Disturbance = Callable[[Points, float, np.random.Generator], Points]

_NO_SCALING, _NO_SHIFT = {"augment.scale": (1, 1)}, {"augment.shift": 0}
_VARIANTS = {
    "DT": ("dt", {"model.tree": "fixed", **_NO_SCALING, **_NO_SHIFT}),
    "RT": ("rt", _NO_SCALING | _NO_SHIFT),
    "RT + TR": ("rt_tr", _NO_SCALING),
    "RT + AS": ("rt_as", _NO_SHIFT),
    "RT + AS + TR": ("rt_as_tr", {}),
    "No leaf features": ("no_leaves", {"model.leaf_features": False}),
    "Shared weights": ("shared", {"model.shared_weights": True}),
}
_COMPARED = "RT", "RT + AS + TR", "No leaf features"
_TREES, _JITTERS, _DEGREES = (1, 2, 5, 10, 20), (0, 0.01, 0.02, 0.05, 0.1), (0, 10, 20, 45, 90)


def tables(train: Trainer) -> Iterator[Table]:
    models = {name: train(folder, settings) for name, (folder, settings) in _VARIANTS.items()}

    def compared(score: Callable[..., float], values: tuple[float, ...]) -> dict[str, dict]:
        return {name: {each: score(models[name], each) for each in values} for name in _COMPARED}

    accuracies = {name: model.evaluate()["accuracy"] for name, model in models.items()}
    yield Table("Variant", {"Accuracy": accuracies})
    yield Table("Trees", compared(lambda model, n: model.evaluate(votes=n)["accuracy"], _TREES))
    yield Table("Jitter, in radii", compared(_accuracy_under(_jittered), _JITTERS))
    yield Table("Largest rotation, in degrees", compared(_accuracy_under(_rotated), _DEGREES))


def _accuracy_under(disturb: Disturbance) -> Callable[[Predictor, float], float]:
    def accuracy(model: Predictor, amount: float) -> float:
        rng = np.random.default_rng(0)
        settings = model.experiment.data
        test = data.load_test(data.Shapes, settings, model.classes, model.trained_on)

        def disturbed(shape: Shape) -> Shape:
            points = shape.draw(test.settings.num_points, [0]).points
            return preprocess(Cloud(disturb(points, amount, rng)), "z")[0]

        items = list(map(disturbed, test.items))
        return model.assess(dataclasses.replace(test, items=items)).metrics["accuracy"]

    return accuracy


def _jittered(points: Points, deviation: float, rng: np.random.Generator) -> Points:
    radius = np.linalg.norm(points - points.mean(axis=0), axis=1).max()
    return points + radius * deviation * rng.normal(size=points.shape)


def _rotated(points: Points, degrees: float, rng: np.random.Generator) -> Points:
    """Rotates about a random axis, by an angle that is uniform up to `degrees`."""
    axis, angle = rng.normal(size=3), np.radians(degrees) * rng.uniform()
    return points @ rotation_matrix(angle, axis)[:3, :3].T
