import dataclasses

import pytest

from pcnets import UsageError
from pcnets.config import load_experiment, shipped


@pytest.mark.parametrize("name", shipped())
def test_an_experiment_survives_being_written_out(name, tmp_path):
    experiment = load_experiment(name)
    (tmp_path / "copy.toml").write_text(experiment.to_toml())
    assert load_experiment(tmp_path / "copy.toml") == experiment
    assert experiment.name == name and experiment.description


def test_experiments_are_frozen_and_hashable():
    assert len({load_experiment("shapes"), load_experiment("shapes")}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        load_experiment("shapes").train.epochs = 1


def test_files_extend_each_other_and_paths_are_relative_to_them(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/a.toml").write_text(
        'extends = "modelnet40_msg"\ndata.dir = "scans"\ntrain.epochs = 7'
    )
    (tmp_path / "b.toml").write_bytes(
        b'\xef\xbb\xbfextends = "base/a.toml"\r\n[train]\r\nseed = 3\r\n'
    )
    loaded = load_experiment(tmp_path / "b.toml")
    assert (loaded.name, loaded.model.name, loaded.augment.shift) == ("b", "msg", 0.2)
    assert (loaded.train.epochs, loaded.train.seed) == (7, 3)
    assert loaded.data.dir == str(tmp_path / "base/scans")


def test_another_kind_of_model_or_task_sheds_the_old_kinds_settings():
    loaded = load_experiment("shapes", {"model.name": "kdnet", "task.name": "retrieval"})
    assert (loaded.model.tree, loaded.task.loss) == ("random", "histogram")
    assert load_experiment(loaded, {"model.name": "ssg"}).model.dropout == 0.5


def test_text_takes_its_settings_type():
    text = {"data.normals": "false", "train.learning_rate": "3e-4", "train.epochs": "2"}
    loaded = load_experiment("shapes", text)
    assert (loaded.data.normals, loaded.train.learning_rate, loaded.train.epochs) == (
        False,
        3e-4,
        2,
    )


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("modelnet40_mgs", {}, "Did you mean modelnet40_m"),
        ("missing.toml", {}, "no experiment file"),
        ("shapes", {"train.epoch": 1}, r"Did you mean train\.epochs\?"),
        ("shapes", {"epochs": 1}, r"Did you mean train\.epochs\?"),
        ("shapes", {"model.name": "msg_dialted"}, r"Did you mean msg_dilated\?"),
        ("shapes", {"task.name": "retreival"}, r"Did you mean retrieval\?"),
        ("shapes", {"model.tree": "fixed"}, r"unknown setting model\.tree"),
        ("shapes", {"model.pool_rotations": True, "data.normals": True}, "must be false"),
        ("shapes", {"model.center_share": 0}, r"model\.center_share: .* greater than 0"),
        ("shapes", {"train.epochs": 0}, r"train\.epochs: .* 1, got 0"),
        ("shapes", {"train.epochs": "many"}, r"train\.epochs: .*'many'"),
        ("shapes", {"train.learning_rate": "nan"}, r"train\.learning_rate"),
        ("shapes", {"augment.scale": [2, 1]}, r"\[lowest, highest\]"),
    ],
)
def test_mistakes_are_named(name, settings, message):
    with pytest.raises(UsageError, match=message):
        load_experiment(name, settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "it.toml"', "extends itself"),
        ("a = \n", "line 1"),
        ("", "model.name is missing"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "it.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_experiment(tmp_path / "it.toml")


def test_training_never_draws_more_points_than_the_network_is_built_for():
    fewer = load_experiment("shapenet_part_lite")
    assert fewer.data_in_training.num_points == 1024
    assert fewer.changed({"data.num_points": 64}).data_in_training.num_points == 64
    with pytest.raises(UsageError, match=r"not train\.num_points"):
        load_experiment("custom_segmentation", {"train.num_points": 8})
