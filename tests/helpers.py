"""Small clouds, folders and experiments for tests."""

import os
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np

from pcnets import Cloud, data
from pcnets.data.objects.shape import preprocess
from pcnets.training.loop import build_trainer
from pcnets.training.own_code import OwnCode
from pcnets.training.step import Initializer, Preparer

ROOT = Path(__file__).parents[1]
LAUNCH = [sys.executable, str(ROOT / "launch.py")]
TINY = {"data.num_points": 48, "train.batch_size": 8, "train.epochs": 4}
STAND_IN = {"data.num_points": 64, "train.batch_size": 16, "evaluate.votes": 1}


class Pooled(nn.Module):
    """Stands in for a classifier where the network is not the subject. It compiles at once."""

    classes: int = 2

    @nn.compact
    def __call__(self, points, features=None, mask=None, *, train=False):
        x = points if features is None else jax.numpy.concatenate([points, features], axis=-1)
        x = nn.relu(nn.Dense(16)(x))
        return nn.Dense(self.classes)(x.max(axis=1, where=mask[..., None], initial=0))


def two_kinds(stretch=(1, 1, 0.1), count=60):
    """Clouds and their labels. Those of class 1 are stretched."""
    labels = np.arange(count) % 2
    return random_clouds(count, 64, 3) * np.where(labels[:, None, None], stretch, 1), labels


def on_x_axis(*positions):
    return np.pad(np.array(positions, np.float32)[:, None], [(0, 0), (0, 2)])


def random_clouds(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def class_folders(root, counts=None, classes=("flat", "long", "round"), seed=0):
    """Clouds of 30 to 69 points, stretched in a way that gives away their class."""
    rng = np.random.default_rng(seed)
    for label, name in enumerate(classes):
        stretch = [(1, 1, 0.05), (1, 0.05, 0.05), (1, 1, 1)][label % 3]
        for split, count in (counts or {"train": 7, "test": 3}).items():
            (root / name / split).mkdir(parents=True)
            for number in range(count):
                points = rng.normal(size=(rng.integers(30, 70), 3)) * stretch
                np.save(root / name / split / f"{number}.npy", points)
    return root


def labelled_shapes(labels, classes, point_labels=None, kind=data.Shapes, **fields):
    """Shapes of four points on a line."""
    cloud = Cloud(on_x_axis(0, 1, 2, 3))
    point_labels = [None] * len(labels) if point_labels is None else np.array(point_labels)
    return kind(
        settings=data.ObjectSettings(name="custom"),
        classes=tuple(classes),
        items=[preprocess(cloud, "z", each)[0] for each in point_labels],
        names=list(map(str, labels)),
        labels=np.array(labels),
        **fields,
    )


def shaken(variables, seed=0):
    """Variables away from their first values, with batch norm scales of both signs."""
    rng = np.random.default_rng(seed)

    def shake(path, array):
        if path[-1].key == "kernel":
            return array
        if path[-1].key == "batches":
            return np.float32(100)
        noise = rng.normal(size=array.shape).astype(np.float32)
        if path[-1].key == "scale":
            return np.sign(noise) * (0.5 + abs(noise) / 2)
        return np.exp(noise / 3) / 4 if path[-1].key == "variance" else noise / 4

    return jax.tree.map_with_path(shake, variables)


def assert_close(actual, expected, tolerance=1e-4):
    """Compares pytrees relative to each array's largest entry, and refuses NaN."""

    def compare(path, a, b):
        assert np.isfinite(b).all(), path
        margin = tolerance * max(np.abs(b).max(), 1e-2)
        np.testing.assert_allclose(a, b, rtol=0, atol=margin, err_msg=jax.tree_util.keystr(path))

    jax.tree.map_with_path(compare, actual, expected)


def traced_step(experiment, batch_size, classes):
    """A whole training step, geometry included, ready to be lowered."""
    names = [f"thing/{number}" for number in range(classes)]
    model, batch = (
        experiment.build_model(names),
        experiment.empty_split(names).blank_batch(batch_size),
    )
    preparer = Preparer(model, experiment.augmentation, experiment.data.fit_into)
    trainer = build_trainer(experiment, model, 10, OwnCode())
    step = jax.jit(lambda state, batch: trainer.step(state, *preparer.inputs([batch], 0, 0)))
    variables = jax.eval_shape(Initializer(model).variables, batch, 0)
    return step.trace(jax.eval_shape(trainer.initial_state, variables), batch)


def run_python(*arguments, **environment):
    """Runs Python in the checkout, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
