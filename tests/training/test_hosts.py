"""Two processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import time

import numpy as np
import pytest

import pcnets
from tests.helpers import LAUNCH, TINY, assert_close


def start(*arguments, second=()):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= {
        "JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{port}",
        "JAX_NUM_PROCESSES": "2",
        "JAX_PLATFORMS": "cpu",
    }
    return [
        subprocess.Popen(
            [*LAUNCH, *arguments, *own, "--distributed", "--json"],
            env=environment | {"JAX_PROCESS_ID": str(number)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for number, own in enumerate([(), second])
    ]


def outputs(processes, status):
    try:
        printed = [process.communicate(timeout=400) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * 2, printed
    return printed


@pytest.mark.release
def test_two_hosts_match_one_and_stop_together_and_one_resumes(data_dir, tmp_path):
    """Batches of three are filled up to four."""
    settings = TINY | {
        "train.batch_size": 3,
        "train.epochs": 30,
        "data.validation": 0.3,
        "train.learning_rate": 1e-4,
    }
    one = pcnets.train(data_dir=data_dir, workdir=tmp_path / "one", settings=settings)
    command = f"--experiment={one.workdir}/config.toml", f"--workdir={tmp_path}/two"

    processes, metrics = start(*command), tmp_path / "two/metrics.jsonl"
    while all(p.poll() is None for p in processes) and not (
        metrics.exists() and metrics.read_text().count("\n") >= 2
    ):
        time.sleep(0.01)
    processes[1].send_signal(signal.SIGTERM)
    steps = {
        err.rpartition("saved at step ")[2].partition(".")[0] for _, err in outputs(processes, 143)
    }
    assert len(steps) == 1 and int(steps.pop()) < 150

    two = pcnets.train(data_dir=data_dir, workdir=tmp_path / "two", settings=settings)
    for ours, theirs in zip(two.history[:2], one.history, strict=False):
        assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0}, rel=2e-3)
    assert len(two.history) == 30
    assert_close(
        *(np.array([line["train_loss"] for line in run.history]) for run in (two, one)), 0.05
    )


@pytest.mark.slow
def test_two_hosts_finish_a_run_and_count_each_shape_once(finished, tmp_path):
    processes = start(f"--experiment={finished.workdir}/config.toml", f"--workdir={tmp_path}")
    for out, _ in outputs(processes, 0):
        assert json.loads(out) == pytest.approx(pcnets.load(tmp_path).evaluate())
        assert json.loads(out)["count"] == 9


def test_hosts_with_different_commands_are_refused(finished, tmp_path):
    processes = start(
        f"--experiment={finished.workdir}/config.toml", f"--workdir={tmp_path}", second=["--seed=1"]
    )
    assert all("not all given the same" in err for _, err in outputs(processes, 1))
    assert not list(tmp_path.iterdir())
