"""Whole commands and files, as users meet them."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import pcnets
from benchmarks import inputs
from benchmarks.measure import Work

_LAUNCH = sys.executable, str(Path(__file__).parents[1] / "launch.py")


def read(points: int, _: str, suffix: str) -> Work:
    rng, path = np.random.default_rng(0), _scratch() / f"scan{suffix}"
    colors: dict[str, np.ndarray] = dict(
        zip(("red", "green", "blue"), rng.integers(0, 256, (3, points), np.uint8), strict=True)
    )
    pcnets.write(path, pcnets.Cloud(inputs.scan(None, points)[0].astype(float).round(3), colors))
    return lambda: pcnets.read(path)


def epoch(data_dir: str, _: str, experiment: str) -> Work:
    """From one epoch's line to the next, so with its batches, its checkpoint and its log."""
    flags = (
        f"--experiment={experiment}",
        f"--data_dir={data_dir}",
        f"--workdir={_scratch()}",
        "--epochs=99",
    )
    process = subprocess.Popen([*_LAUNCH, *flags], stderr=subprocess.PIPE, text=True)
    atexit.register(lambda: (process.kill(), process.wait()))
    lines = (line for line in process.stderr or () if "train_loss" in line)
    return lambda: next(lines)


def bare_epoch(data_dir: str, _: str, experiment: str) -> Work:
    """As many steps, on one batch that is on the device already."""
    pcnets.keep_freed_memory()
    import jax

    from benchmarks.ours import stepper
    from pcnets import config
    from pcnets.training.recipe import epoch_order

    loaded = config.load_experiment(experiment, {"data.dir": data_dir})
    train = pcnets.load_data(loaded).train
    order = epoch_order(loaded.task, loaded.train, train, 0)
    batch = jax.device_put(train.training_batch(order[0], range(loaded.train.batch_size), [0]))
    state, step = stepper(loaded, loaded.build_model(train.classes), batch)

    def steps() -> None:
        nonlocal state
        for number in range(len(order)):
            state = step(state, number)
        jax.block_until_ready(state)

    return steps


def first_step(data_dir: str, _: str, experiment: str, is_cold: bool) -> Work:
    """From the command until it has taken a step and saved it, without any cache if `is_cold`."""

    def start() -> None:
        folder = _scratch()
        flags = f"--experiment={experiment}", f"--data_dir={data_dir}", f"--workdir={folder}"
        environment = os.environ | ({"PCNETS_CACHE": str(_scratch())} if is_cold else {})
        command = [*_LAUNCH, *flags, "--set=train.checkpoint_minutes=0"]
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not any(folder.glob("checkpoints/[0-9]*")):
                time.sleep(0.05)
            if process.poll() is not None:
                raise RuntimeError(f"{command} failed")
            process.kill()

    return start


def classify(files: int, _: str, model: str) -> Work:
    """One process, on PLY files of different sizes."""
    folder = _clouds(files)
    return lambda: _run("predict", model, folder)


def retrieve(files: int, _: str, model: str) -> Work:
    """One process and one query. The first call fills the gallery's cache."""
    folder = _clouds(files)
    return lambda: _run("retrieve", model, f"--gallery={folder}", folder / "0.ply")


def predictor(count: int, _: str, model: str) -> Work:
    """In Python, on arrays."""
    loaded, clouds = pcnets.load(model), np.random.default_rng(0).normal(size=(count, 3000, 3))
    return lambda: loaded.predict(clouds)


def label(points: int, _: str, model: str) -> Work:
    """One process, from LAS to LAS, on the run's own files laid side by side."""
    clouds = list(map(pcnets.read, _files_of(model)[:6]))
    width = 1.05 * max(np.ptp(cloud.points[:, 0]) for cloud in clouds)
    row = np.vstack(
        [c.points - c.points.min(axis=0) + [width * i, 0, 0] for i, c in enumerate(clouds)]
    )
    fields = {
        name: np.resize(np.concatenate([cloud.fields[name] for cloud in clouds]), points)
        for name in clouds[0].fields
    }
    path = _scratch() / "scan.las"
    pcnets.write(path, pcnets.Cloud(inputs.side_by_side(row, points), fields))
    return lambda: _run("predict", model, path, f"--out={_scratch()}")


def crops(count: int, _: str, model: str) -> Work:
    """The host's part of training on the run's data, which must keep up with an accelerator."""
    pcnets.keep_freed_memory()
    from pcnets import config

    experiment = config.load_experiment(Path(model, config.CONFIG_FILE))
    train = pcnets.load_data(experiment).train
    batches = np.resize(train.order(32, [0]), (count // 32, 32))

    def draw() -> None:
        for step, numbers in enumerate(batches):
            train.training_batch(numbers, range(32), [step])

    return draw


def label_survey(points: int, _: str, model: str, block_points: int | None) -> Work:
    """One process, from LAZ to LAZ, on copies of the run's largest file that fill a square."""
    path = _scratch() / "survey.laz"
    largest = max(_files_of(model), key=lambda each: each.stat().st_size)
    inputs.write_survey(path, pcnets.read(largest), points)
    launch = _LAUNCH
    if block_points:
        code = (
            "import sys; from pcnets import cli; from pcnets.inference.blocks import layout; "
            f"layout.BLOCK_POINTS = {block_points}; sys.exit(cli.main())"
        )
        launch = sys.executable, "-c", code
    return lambda: _run("predict", model, path, f"--out={_scratch()}", launch=launch)


def _files_of(model: str) -> list[Path]:
    from pcnets.config import CONFIG_FILE, load_experiment
    from pcnets.io.folders import files_under

    return list(files_under(Path(load_experiment(Path(model, CONFIG_FILE)).data.dir or "")))


def _clouds(files: int) -> Path:
    rng, folder = np.random.default_rng(0), _scratch()
    for number in range(files):
        pcnets.write(folder / f"{number}.ply", rng.normal(size=(3000 - 2 * number, 3)))
    return folder


def _run(name: str, model: str, *arguments: object, launch: Sequence[str] = _LAUNCH) -> None:
    command = [*launch, name, f"--model={model}", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def _scratch() -> Path:
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
