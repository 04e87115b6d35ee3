"""Runs that earlier versions saved, from generated data. Never make them again: migrate."""

import json
import shutil

import flax.linen as nn
import jax
import numpy as np
import pytest

import pcnets
from pcnets.inference import model_file
from pcnets.training import folder
from tests.helpers import ROOT, assert_close

SAVED = ROOT / "tests/saved"
VERSIONS = sorted(SAVED.glob("version_*"))


def probabilities(model):
    results = pcnets.load(model, trust_code=True).predict(sorted(SAVED.glob("data/*/test/*.npy")))
    return np.array([each.probabilities for each in results])


def expected(version):
    return json.loads((version / "expected.json").read_text())


def test_the_current_formats_are_among_them():
    assert SAVED / f"version_{max(model_file.FORMAT_VERSION, folder.FORMAT_VERSION)}" in VERSIONS


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_model_predicts_as_it_did(version):
    assert pcnets.load(version / "model.safetensors", trust_code=True).classes == (
        "flat",
        "long",
        "round",
    )
    assert_close(
        probabilities(version / "model.safetensors"), np.array(expected(version)["probabilities"])
    )


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_run_that_was_stopped_ends_as_it_would_have(version, tmp_path, capsys):
    stopped = shutil.copytree(version / "stopped", tmp_path / "run")
    run = pcnets.train(stopped / "config.toml", data_dir=SAVED / "data", workdir=stopped)
    assert "Resuming at step 9 of 12" in capsys.readouterr().err
    assert [line["train_loss"] for line in run.history] == pytest.approx(
        expected(version)["losses"], rel=0.01
    )
    assert_close(probabilities(run), np.array(expected(version)["probabilities"]), 0.01)


class PerVoxel(nn.Module):
    @nn.compact
    def __call__(self, points, features=None, mask=None, *, train=False):
        return nn.Dense(4)(jax.numpy.concatenate([points, features], axis=-1))


def test_a_model_of_scans_from_version_1_reads_its_files_as_it_did(tmp_path, capsys):
    saved = SAVED / "version_1/scans"
    stopped = shutil.copytree(saved / "stopped", tmp_path / "run")
    # Version 1 hashed the heights, which NumPy rounds in one way with AVX-512 and another without.
    found = pcnets.load_data(stopped / "config.toml", saved / "data").fingerprint()
    assert found in ("be853b16ec8de0d6", "877f5e5a5d6fa6b4")
    (stopped / "run.json").write_text(json.dumps({"format_version": 1, "data": found}))
    run = pcnets.train(
        stopped / "config.toml", data_dir=saved / "data", workdir=stopped, model=PerVoxel()
    )
    assert "Resuming at step 9 of 12" in capsys.readouterr().err

    # A newer run also knows its files, and so opens on a processor of the other kind.
    identity = json.loads((stopped / "run.json").read_text())
    (stopped / "run.json").write_text(json.dumps(identity | {"data": "rounded otherwise"}))
    options = {"data_dir": saved / "data", "workdir": stopped, "model": PerVoxel()}
    assert pcnets.train(stopped / "config.toml", **options) == run
    assert [line["train_loss"] for line in run.history] == pytest.approx(
        expected(saved)["losses"], rel=1e-3
    )
    result = pcnets.load(saved / "model.safetensors", model=PerVoxel()).predict(
        saved / "data/test/2.laz"
    )
    assert_close(result.probabilities[::200], np.array(expected(saved)["probabilities"]))


def test_fine_tuning_a_model_of_scans_keeps_its_inputs(tmp_path):
    def train():
        settings = {"train.min_epoch_steps": 1, "data.variants": 0, "data.num_points": 256}
        options = {"data_dir": saved / "data", "init_from": saved / "model.safetensors"}
        options |= {"workdir": tmp_path, "model": PerVoxel(), "epochs": 1}
        return pcnets.train(
            "custom_segmentation", settings=settings | {"data.classes.noise": 18}, **options
        )

    saved = SAVED / "version_1/scans"
    data = pcnets.load(run := train()).experiment.data
    assert (data.features, data.context) == (("intensity",), ("height",)) and train() == run
