"""Machines unlike the developer's: no Numba, no cache, Windows, clusters and TPUs."""

import errno
import os
import sys
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest

from pcnets import UsageError
from pcnets._base import limits, storage, threads
from pcnets.cli import launchers, process
from pcnets.data import cache
from tests.helpers import run_python

WITHOUT_NUMBA = """
import importlib, sys
sys.modules["numba"], sys.stderr = None, sys.stdout
import jax, numpy, pcnets
for package in "cli", "training", "studies":
    importlib.import_module(f"pcnets.{package}")
points = numpy.float32([[0], [5], [1]])
print(pcnets.ops.nearest_neighbors(points, points[:1], k=3)[0].tolist())
for name in "modelnet40_lite", "modelnet10_kdnet":
    model = pcnets.create_model(name)
    jax.eval_shape(model.init, jax.random.key(0), numpy.zeros((1, 1024, 3), "f4"))
"""


@pytest.mark.slow
def test_without_numba_the_plain_form_runs_after_one_remark():
    remark, result = run_python("-c", WITHOUT_NUMBA, JAX_PLATFORMS="cpu").splitlines()
    assert remark.startswith("Numba cannot be used")
    assert result == "[[0, 2, 1]]"


def split(*problems):
    def prepare(found):
        found.extend(problems)
        yield "a", cache.Entry([np.arange(3)], None, 0)

    return prepare


@pytest.mark.parametrize("exists", [False, True], ids=["cannot_be_made", "read_only"])
def test_data_loads_without_a_cache_after_one_remark(tmp_path, monkeypatch, capsys, exists):
    def refuse(**options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setenv("PCNETS_CACHE", str(tmp_path / "cache"))
    if exists:
        monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    else:
        (tmp_path / "cache").touch()
    assert cache.cached("key", split(), keep_problems=False).entries[0].arrays[0].sum() == 3
    assert storage.cached_json("digests", "key", lambda: 5) == 5
    assert storage.lasting_cache_dir("xla") is None
    assert not list(tmp_path.rglob("*.*"))
    assert capsys.readouterr().err.count("Cannot write to the cache") == 1


@pytest.fixture
def like_windows(monkeypatch):
    """Refuses to delete, move or replace a mapped file, or the folder that holds one."""

    def guarded(action):
        def act(*paths, dir_fd=None):
            folder = Path(f"/proc/self/fd/{dir_fd}").readlink() if dir_fd else Path()
            mapped = [Path(each.path) for each in psutil.Process().memory_maps()]
            if any(each.is_relative_to(folder / path) for each in mapped for path in paths):
                raise PermissionError(errno.EACCES, "The file is in use")
            return action(*(folder / path for path in paths))

        return act

    for name in "unlink", "rename", "replace":
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))


@pytest.mark.skipif(sys.platform != "linux", reason="imitates Windows through /proc")
def test_a_split_is_replaced_whole_or_not_at_all_on_windows(tmp_path, monkeypatch, like_windows):
    monkeypatch.setenv("PCNETS_CACHE", str(tmp_path))
    assert cache.cached("key", split("bad"), keep_problems=False).problems == ["bad"]
    in_use = cache.cached("key", split("worse"), keep_problems=True)
    for _ in range(2):
        assert cache.cached("key", split(), keep_problems=False).problems == ["worse"]
    del in_use
    cache.cached("key", split(), keep_problems=False)
    assert cache.cached("key", split(), keep_problems=False).entries[0].arrays[0].sum() == 3


def slurm(layout, task, visible, host=0, **more):
    place = {"SLURM_STEP_TASKS_PER_NODE": layout, "SLURM_NODEID": host, "SLURM_LOCALID": task}
    variables = place | {"CUDA_VISIBLE_DEVICES": visible} | more
    return {name: str(value) for name, value in variables.items()}


OPEN_MPI = {"OMPI_COMM_WORLD_LOCAL_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_RANK": "1"}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (slurm("1(x2)", 0, "0,1,2,3", host=1), []),
        (slurm("1", 0, ""), []),
        (slurm("4(x2)", 2, "0,1,2,3"), [2]),
        (slurm("4(x2),2", 1, "4,5,6,7", host=2), [2, 3]),
        (slurm("2", 1, "", SLURM_GPUS_ON_NODE=4), [2, 3]),
        (slurm("4", 3, "0"), []),
        (slurm("2", 1, "2,3", SLURM_GPUS_PER_TASK="a100:2"), []),
        (slurm("2", 1, "2,3", SLURM_GPUS_ON_NODE=4), []),
        (slurm("2", 1, "0,1,2,3", SLURM_GPUS_PER_TASK=2), [2, 3]),
        (slurm("1", 0, "0,1,2,3", **OPEN_MPI), [2, 3]),
        (slurm("1", 0, "0,1", JAX_LOCAL_DEVICE_IDS=1), None),
        (slurm("2", 1, ""), None),
        ({}, None),
    ],
)
def test_a_hosts_tasks_use_all_its_gpus(environment, expected):
    assert launchers.own_gpus(environment) == expected


def test_jax_does_not_narrow_a_task_to_one_gpu(monkeypatch):
    from jax._src.clusters import ClusterEnv

    job = {"SLURM_JOB_ID": 1, "SLURM_STEP_NODELIST": "a", "SLURM_NTASKS": 1, "SLURM_PROCID": 0}
    monkeypatch.setattr(os, "environ", slurm("1", 0, "0,1", **job))
    monkeypatch.setattr(os, "dup2", lambda *_: None)
    monkeypatch.setattr(sys, "stdout", sys.stdout)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    chosen = []

    def initialize(local_device_ids=None):
        detect = ClusterEnv.auto_detect_unset_distributed_params
        chosen.append(detect(None, None, None, local_device_ids, "slurm", 1)[-1])

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    process._join_hosts()
    assert chosen == [[]]


@pytest.mark.parametrize(
    "message",
    [
        "RESOURCE_EXHAUSTED: Error allocating device buffer: Attempting to allocate 2.00G. That "
        "was not possible. There are 1.20G free.; (0x0x0_HBM0)",
        "RESOURCE_EXHAUSTED: Error loading program:\nAttempting to reserve 3.95G",
        "RESOURCE_EXHAUSTED: Failed to allocate request for 256.00MiB on device ordinal 0",
        "RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Exceeded hbm capacity by 6.47G.",
        "INTERNAL: Failed to load in-memory CUBIN: CUDA_ERROR_OUT_OF_MEMORY",
    ],
)
def test_an_accelerators_lack_of_memory_gets_the_advice(message):
    with pytest.raises(UsageError, match="Lower it"), limits.within_memory("Lower it."):
        raise jax.errors.JaxRuntimeError(message)


def test_a_full_disk_is_no_lack_of_memory():
    with pytest.raises(ValueError, match=r"on device$"), limits.within_memory("Lower it."):
        raise ValueError("RESOURCE_EXHAUSTED: Error writing local file: No space left on device")


def test_work_is_shared_out_once_and_its_errors_come_back(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    done = []
    threads.share_out(done.append, 100)
    assert sorted(done) == list(range(100))
    with pytest.raises(ZeroDivisionError):
        threads.share_out(lambda number: 1 / (number - 50), 100)
