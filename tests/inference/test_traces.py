"""A command takes up the traces of an earlier one."""

import json
import subprocess

import numpy as np
import pytest

import pcnets
from pcnets import cli
from pcnets._base import storage
from pcnets.inference import traces
from tests.helpers import LAUNCH
from tests.inference.test_poses import POSES

pytestmark = pytest.mark.slow


def test_a_kept_trace_gives_what_python_does_and_a_damaged_one_is_named(
    tmp_path, monkeypatch, capsys
):
    np.save(file := tmp_path / "chair.npy", POSES[3])
    command = ["predict", "--model=modelnet40_lite", "--json", str(file)]
    expected = pcnets.load("modelnet40_lite").predict(file)
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    for _ in range(2):
        done = subprocess.run([*LAUNCH, *command], capture_output=True, text=True, check=True)
        row = json.loads(done.stdout)
        assert row["label"] == expected.label
        assert row["confidence"] == pytest.approx(expected.confidence, abs=1e-4)
    assert "Finished tracing" in done.stderr and "tracing scores" not in done.stderr

    (damaged := tmp_path / "entry").mkdir()
    (damaged / "kernels.json").write_text("[]")
    (damaged / "program.jax").write_bytes(b"\0" * 9)
    monkeypatch.setattr(storage, "cached_folder", lambda *_: damaged)
    traces._traced.cache_clear()
    assert cli.main(command) != 0
    assert f"{damaged} is damaged" in capsys.readouterr().err
