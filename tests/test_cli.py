import importlib.metadata
import json

import pytest

from pcnets import cli, config
from tests.helpers import run_python


@pytest.mark.slow
def test_the_default_experiment_learns_and_evaluation_repeats_in_another_process(tmp_path, capsys):
    results = json.loads(run_python("launch.py", f"--workdir={tmp_path}", "--json"))
    assert results["accuracy"] > 0.9 and results["count"] == 400

    sparse = ["evaluate", f"--model={tmp_path}", "--num_points=64", "--json"]
    printed = []
    for votes in (1, 8):
        assert cli.main([*sparse, f"--votes={votes}"]) == 0
        printed.append(capsys.readouterr().out)
    assert run_python("launch.py", *sparse, "--votes=8") == printed[1]
    single, voted = (json.loads(line)["accuracy"] for line in printed)
    assert single < results["accuracy"] and single != voted


def test_list_and_help(capsys):
    assert cli.main(["list"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]] == list(
        config.shipped()
    )
    assert cli.main(["--help"]) == 0
    text = capsys.readouterr().out
    assert "--experiment" in text and "--votes" in text and "logtostderr" not in text


def test_the_version_is_that_of_the_package(capsys):
    assert cli.main(["--version"]) == 0
    assert capsys.readouterr().out == f"pcnets {importlib.metadata.version('pcnets')}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evalute", "Did you mean evaluate?"),
        ("--experimnt=shapes", "Did you mean: experiment"),
        ("--experiment=shape", "Did you mean shapes?"),
        ("--epochs=few", "--epochs=few"),
        ("--set epochs", "path=value"),
        ("--set augment.scale=[2,1]", "[lowest, highest]"),
        ("--set augment.scale=[2,", "not valid TOML"),
        ("--data_dir=/no/such/folder", "/no/such/folder does not exist"),
        ("--data_dir=", "--data_dir is empty"),
        ("--learning_rate=0.1", "--set train.learning_rate"),
        ("--set augment.scale=0.8,1.2", "such as [0.8, 1.2]"),
        ("--init_from=nothing", "there is no"),
        ("train shapes", "unexpected argument shapes"),
        ("evaluate", "--model"),
        ("evaluate --model=nothing", "there is no nothing"),
        ("study --name=densty", "Did you mean density?"),
        ("pack --model=modelnet40_lite --out=.", "not a folder"),
        ("list --votes=3", "votes"),
    ],
)
def test_a_mistake_gets_a_short_message(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.main(arguments.split()) == 1
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out
    assert not list(tmp_path.iterdir())
