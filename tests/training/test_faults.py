"""Whatever happens to a run, the same command ends with the weights of an unbroken one."""

import os
import shutil
import signal
import subprocess
import time

import chex
import jax
import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from tests.helpers import LAUNCH, class_folders

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only CPUs repeat exactly")

KILLS = int(os.environ.get("PCNETS_TEST_KILLS", 2))


def command(finished, folder, *flags):
    return [*LAUNCH, f"--experiment={finished.workdir}/config.toml", f"--workdir={folder}", *flags]


def assert_same_weights(folder, run):
    chex.assert_trees_all_equal(pcnets.load(folder).variables, pcnets.load(run).variables)


def unfinished(finished, folder):
    left_out = shutil.ignore_patterns("model.safetensors", "results.json", "12")
    return shutil.copytree(finished.workdir, folder, ignore=left_out)


@pytest.mark.release
def test_signals_at_random_moments(train, finished, tmp_path):
    folder, epochs, rng = tmp_path / "run", 6 * (KILLS + 3), np.random.default_rng(0)
    metrics = folder / "metrics.jsonl"

    def epochs_done():
        return metrics.read_text().count("\n") if metrics.exists() else 0

    def is_saving():
        return any(not path.name.isdigit() for path in (folder / "checkpoints").iterdir())

    stops = [(signal.SIGTERM, 143), (signal.SIGINT, 130), *[(signal.SIGKILL, -9)] * KILLS]
    for turn, (number, status) in enumerate(stops):
        before, arguments = epochs_done(), command(finished, folder, f"--epochs={epochs}")
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None and epochs_done() <= before:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.15))
            while turn % 2 and process.poll() is None and not is_saving():
                time.sleep(0.001)
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status
    assert epochs_done() < epochs
    run, unbroken = (train(each, epochs=epochs) for each in (folder, tmp_path / "unbroken"))
    assert_same_weights(run, unbroken)
    assert [line["epoch"] for line in run.history] == list(range(1, epochs + 1))
    assert not list(folder.glob(".*.partial"))


@pytest.mark.slow
def test_a_full_disk_loses_nothing(train, finished, tmp_path):
    folder = unfinished(finished, tmp_path / "run")
    done = subprocess.run(
        ["sh", "-c", 'ulimit -f 40 && exec "$@"', "sh", *command(finished, folder)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert f"could not save a checkpoint in {folder}" in done.stderr.splitlines()[-1]
    assert (folder / "checkpoints/9").is_dir()
    assert_same_weights(train(folder), finished)


def test_one_wrong_bit_in_a_checkpoint_or_a_model_is_noticed(train, finished, tmp_path):
    def flip(path):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)

    folder = unfinished(finished, tmp_path / "run")
    flip(max(folder.glob("checkpoints/9/**/d/*"), key=lambda path: path.stat().st_size))
    with pytest.raises(UsageError, match="checkpoints/9 is damaged"):
        train(folder)
    flip(shutil.copy(finished.workdir / "model.safetensors", tmp_path / "model"))
    with pytest.raises(UsageError, match="model is damaged"):
        pcnets.load(tmp_path / "model")


def test_data_that_changed_between_restarts_is_refused_and_the_old_resumes(
    train, finished, tmp_path
):
    folder, data = unfinished(finished, tmp_path / "run"), class_folders(tmp_path / "data")
    (data / "flat/train/0.npy").rename(tmp_path / "0.npy")
    with pytest.raises(UsageError, match="the data is not what"):
        train(folder, data_dir=data)
    (tmp_path / "0.npy").rename(data / "flat/train/0.npy")
    assert_same_weights(train(folder, data_dir=data), finished)


def test_a_changed_position_or_class_name_is_noticed(train, finished, tmp_path):
    def change(path, old, new):
        assert old in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(old, new))

    folder = unfinished(finished, tmp_path / "run")
    change(folder / "checkpoints/9/_CHECKPOINT_METADATA", b'"step": 9', b'"step": 8')
    with pytest.raises(UsageError, match="checkpoints/9 is damaged"):
        train(folder)
    change(shutil.copy(finished.workdir / "model.safetensors", tmp_path / "it"), b"flat", b"flap")
    with pytest.raises(UsageError, match="it is damaged"):
        pcnets.load(tmp_path / "it")


@pytest.mark.parametrize("content", [b"{}", b"[1]", b'{"a": 0.', b"\xff\x00\xe9"])
@pytest.mark.parametrize("name", ["run.json", "results.json", "metrics.jsonl"])
def test_a_damaged_small_file_is_named(train, finished, tmp_path, name, content):
    folder = shutil.copytree(finished.workdir, tmp_path / "run")
    (folder / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name} is damaged"):
        train(folder)


@pytest.mark.parametrize("name", ["run.json", "results.json"])
def test_an_emptied_file_is_not_taken_for_a_missing_one(train, finished, tmp_path, name):
    folder = shutil.copytree(finished.workdir, tmp_path / "run")
    (folder / name).write_bytes(b"")
    with pytest.raises(UsageError, match=f"{name} is damaged"):
        train(folder)


@pytest.mark.parametrize("write", [pcnets.pack, pcnets.export])
def test_a_model_is_never_replaced_by_what_is_made_from_it(finished, write, tmp_path):
    model = shutil.copy(finished.workdir / "model.safetensors", tmp_path / "model.jax")
    with pytest.raises(UsageError, match="replace the input"):
        write(pcnets.load(model), model, overwrite=True)
