"""Every experiment, study and documented command, from end to end on miniature data."""

import math
import re
import shlex
from unittest import mock

import pytest

import pcnets
from pcnets import cli, config, studies, training
from pcnets.data import DATASETS
from tests import miniatures, surveys
from tests.helpers import ROOT, random_clouds

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def in_miniature(tmp_path, monkeypatch):
    """Whatever is trained takes one small epoch, on a miniature of its data set."""
    train = training.train

    def brief(experiment, *, data_dir=None, settings=None, **options):
        data = config.load_experiment(experiment, settings).data
        if data.name not in DATASETS:  # A loader of the user's own.
            return train(experiment, settings=settings, **options)
        folder = tmp_path / "miniatures" / data.name
        if not folder.exists():
            miniatures.write(data.name, folder)
        small = {"data.num_points": 64, "data.validation": 0, "train.min_epoch_steps": 1}
        options |= {"epochs": 1, "batch_size": 4, "settings": (settings or {}) | small}
        return train(experiment, data_dir=folder, **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "train", brief)


IN_CI = {"custom_regression", "mnist_kdnet", "shapenet_part_lite", "shrec16_retrieval"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow if name in IN_CI else pytest.mark.release)
        for name in config.shipped()
    ],
)
def test_every_experiment_takes_a_step(in_miniature, name):
    run = pcnets.train(name)
    assert math.isfinite(run.history[0]["train_loss"])
    assert -math.inf < run.results[config.load_experiment(name).task.headline] <= 1


@pytest.mark.release
@pytest.mark.parametrize(("name", "rows"), [("density", [4, 4]), ("kdnet", [1, 3, 3, 3])])
def test_every_study_gives_its_tables_and_a_picture(in_miniature, tmp_path, name, rows):
    tables = studies.run(name)
    assert [len(str(table).splitlines()) - 2 for table in tables] == rows
    assert (tmp_path / f"runs/study_{name}/study_{name}.png").read_bytes().startswith(b"\x89PNG")


def test_a_study_refuses_a_setting_before_it_trains(in_miniature, tmp_path):
    with pytest.raises(pcnets.UsageError, match="normals must be false"):
        studies.run("kdnet", settings={"data.normals": "true"})
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("given", "rate"), [({}, 3e-3), ({"train.learning_rate": 0.5}, 0.5)])
def test_a_users_setting_replaces_a_studys_default(monkeypatch, given, rate):
    train = mock.Mock(side_effect=InterruptedError)
    monkeypatch.setattr(training, "train", train)
    with pytest.raises(InterruptedError):
        studies.run("kdnet", settings=given)
    assert train.call_args.kwargs["settings"]["train.learning_rate"] == rate


def commands_in(text):
    """The arguments of each `pcnets` command, but those that need other hosts."""
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.match(r"(?:\.venv/bin/)?(?:pcnets|python launch\.py) (.*)", line):
                yield shlex.split(found[1], comments=True)


@pytest.mark.release
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands_in(page.read_text()))], ids=lambda p: p.stem
)
def test_the_documented_commands_run(in_miniature, tmp_path, page, capsys):
    text = page.read_text("utf-8")
    mesh = pcnets.Cloud(random_clouds(9, 3), faces=[[0, 1, 2], [3, 4, 5], [6, 7, 8]])
    for name in ("chair.off", "mug.ply"):
        pcnets.write(name, mesh)
    pcnets.write("new_scan.laz", surveys.survey(9, side=20))
    for folder, dataset in {"ModelNet40": "modelnet40", "more_shapes": "custom"}.items():
        miniatures.write(dataset, tmp_path / folder)
    miniatures.write("scans", tmp_path / "scans")
    commands = list(commands_in(text))
    for content, name in re.findall(r"```(?:toml|py)\n(# (\w+\.\w+).*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(content)
        commands += [[f"--experiment={name}"]] * name.endswith(".toml")
    for arguments in commands:
        for run in re.findall(r"--(?:model|init_from)=runs/(\w+)", " ".join(arguments)):
            if not (tmp_path / "runs" / run).exists():
                pcnets.train(run)
        assert cli.main(arguments) == 0, (arguments, capsys.readouterr().err)
