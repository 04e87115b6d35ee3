import shutil
import signal
import warnings

import chex
import jax
import pytest
from orbax.checkpoint import v1 as ocp

import pcnets
from pcnets import UsageError, data
from pcnets.training import Interrupted

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only CPUs repeat exactly")


@pytest.fixture
def at_step(monkeypatch):
    """Has something happen once, while the batch of a step (counted from 1) is put together."""
    build = data.Split.training_batch

    def arrange(step, happen):
        def building(*arguments):
            if arguments[-1][-1] == step - 1:
                monkeypatch.setattr(data.Split, "training_batch", build)
                happen()
            return build(*arguments)

        monkeypatch.setattr(data.Split, "training_batch", building)

    return arrange


def crash():
    raise ZeroDivisionError


def saved_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


def assert_same_run(run, expected):
    with warnings.catch_warnings(action="ignore"):  # About loading without a template.
        states = [ocp.load(each.workdir / "checkpoints/12") for each in (run, expected)]
    chex.assert_trees_all_equal(*states)  # Weights, statistics and the optimiser's state.
    chex.assert_trees_all_equal(pcnets.load(run).variables, pcnets.load(expected).variables)
    assert [line | {"seconds": 0} for line in run.history] == [
        line | {"seconds": 0} for line in expected.history
    ]
    assert run.results == expected.results


@pytest.mark.parametrize(
    ("step", "number"), [(6, signal.SIGTERM), (8, signal.SIGINT), (12, signal.SIGINT)]
)
def test_a_stopped_run_resumes_exactly(train, finished, at_step, tmp_path, step, number):
    handler = signal.getsignal(number)
    at_step(step, lambda: signal.raise_signal(number))
    with pytest.raises(Interrupted, match=f"saved at step {step}"):
        train(tmp_path)
    assert signal.getsignal(number) == handler
    assert saved_steps(tmp_path)[-1] == step
    assert len((tmp_path / "metrics.jsonl").read_text().splitlines()) == step // 3
    assert_same_run(train(tmp_path), finished)


def test_timed_saves_bound_what_a_crash_loses(train, finished, at_step, tmp_path):
    at_step(6, crash)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, {"train.checkpoint_minutes": 0})
    assert saved_steps(tmp_path) == [4, 5]
    assert_same_run(train(tmp_path), finished)


@pytest.mark.parametrize("files", ["d/*", "_CHECKPOINT_METADATA"])
def test_a_damaged_checkpoint_is_never_passed_over(train, finished, at_step, tmp_path, files):
    at_step(8, crash)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path)
    for path in (tmp_path / "checkpoints/6").rglob(files):
        path.write_bytes(b"damaged")
    with pytest.raises(UsageError, match="checkpoints/6 is damaged"):
        train(tmp_path)
    shutil.rmtree(tmp_path / "checkpoints/6")
    assert_same_run(train(tmp_path), finished)
