"""A classifier and a model of scans, each trained once for all the workers of a test run."""

import os
from pathlib import Path

import filelock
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


def once(tmp_path_factory, name, fill, experiment, **options):
    base = tmp_path_factory.getbasetemp()
    folder = Path(base.parent if "PYTEST_XDIST_WORKER" in os.environ else base, name)
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            (folder / "data").mkdir(parents=True)
            fill(folder / "data")
        return pcnets.train(experiment, data_dir=folder / "data", workdir=folder / "run", **options)


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    def fill(folder):
        rng = np.random.default_rng(0)
        for name, stretch in STRETCHES.items():
            (folder / name).mkdir()
            for number, suffix in enumerate([".off", ".obj", ".stl", ".ply", ".glb"] * 2):
                pcnets.write(folder / name / f"{number}{suffix}", box(rng, stretch))

    settings = {"data.num_points": 128, "train.batch_size": 8, "evaluate.votes": 2}
    return once(
        tmp_path_factory, "classifier", fill, "custom_classification", epochs=2, settings=settings
    )


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory):
    def fill(folder):
        # A split by the files' hashes would change with the date in their headers.
        for seed, split in enumerate(["train", "test", "train", "train", "train"]):
            (folder / split).mkdir(exist_ok=True)
            pcnets.write(folder / split / f"{seed}.laz", surveys.survey(seed, side=45))

    settings = {"data.ignore": [0], "data.classes.ground": [2], "data.num_points": 1024}
    return once(
        tmp_path_factory, "segmenter", fill, "custom_segmentation", epochs=2, settings=settings
    )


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
