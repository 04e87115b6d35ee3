"""A classifier and a model of scans, each trained once for all the workers of a test run."""

import os

import numpy as np
import pytest

import pcnets
from pcnets import cli
from tests import surveys


def box(rng, stretch):
    import trimesh

    mesh = trimesh.creation.box(rng.uniform(0.8, 1.2, 3) * stretch)
    return pcnets.Cloud(mesh.vertices, faces=mesh.faces)


# Names that a page, a spreadsheet or Matplotlib could take for something else.
STRETCHES = {"<b>$_$plate": (1, 1, 0.1), "=pole": (0.1, 0.1, 1), "cube": (1, 1, 1)}


@pytest.fixture(scope="session")
def classifier(once):
    def fill(folder):
        rng = np.random.default_rng(0)
        for name, stretch in STRETCHES.items():
            (folder / name).mkdir()
            for number, suffix in enumerate([".off", ".obj", ".stl", ".ply", ".glb"] * 2):
                pcnets.write(folder / name / f"{number}{suffix}", box(rng, stretch))

    settings = {"data.num_points": 128, "train.batch_size": 8, "evaluate.votes": 2}
    return once("classifier", fill, "custom_classification", epochs=2, settings=settings)


@pytest.fixture(scope="module")
def segmenter(once, optimized):
    def fill(folder):
        # A split by the files' hashes would change with the date in their headers.
        for seed, split in enumerate(["train", "test", "train", "train", "train"]):
            (folder / split).mkdir(exist_ok=True)
            pcnets.write(folder / split / f"{seed}.laz", surveys.survey(seed, side=45))

    settings = {"data.ignore": [0], "data.classes.ground": [2], "data.num_points": 1024}
    return once("segmenter", fill, "custom_segmentation", epochs=2, settings=settings)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder, and gives its status and both its outputs."""
    monkeypatch.chdir(tmp_path)

    def run(name, model, *arguments):
        capsys.readouterr()
        return cli.main(
            [name, f"--model={os.fspath(model)}", *map(str, arguments)]
        ), *capsys.readouterr()

    return run
