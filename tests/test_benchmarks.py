"""That the benchmark runs and compares like with like. Nothing here judges a time."""

import numpy as np
import pytest

import pcnets
from benchmarks import __main__ as table
from benchmarks.cases import Case
from benchmarks.measure import Contender, Measurement, Unavailable, measure
from tests.helpers import random_clouds, run_python
from tests.test_models import count_parameters


@pytest.mark.slow
def test_a_case_prints_a_row_for_each_contender():
    printed = run_python("-m", "benchmarks", "--only=512 farthest", "--rounds=1", "--batch_size=2")
    rows = [line.split(" | ") for line in printed.splitlines() if "farthest" in line]
    assert [row[1] for row in rows[:2]] == ["pcnets", "plain JAX"]
    assert all(float(row[6].replace(",", "")) > 10 for row in rows)


def test_the_lead_is_over_the_fastest_rival(capsys):
    times = {
        Contender("ours", ""): 2.0,
        Contender("ours, slower", ""): 3.0,
        Contender("slow rival", "", needs=("a",)): 12.0,
        Contender("quick rival", "", needs=("b",)): 6.0,
    }
    results = {contender: Measurement(time, 0, 0, 0) for contender, time in times.items()}
    table._print_rows(Case("case", int, 1, "clouds", list(times)), results)
    leads = [line.split("|")[-2].strip() for line in capsys.readouterr().out.splitlines()]
    assert leads == ["3.00", "2.00", "", ""]


def test_a_contender_names_the_library_that_it_lacks():
    with pytest.raises(Unavailable, match=r"needs no_such_library$"):
        measure(Contender("rival", "", needs=("numpy", "no_such_library")), None, "cpu")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ssg", "kdnet"])
def test_onnx_runtime_computes_the_pytorch_network_on_new_clouds(name):
    torch, *_ = map(pytest.importorskip, ("torch", "fpsample", "onnxruntime", "onnxscript"))
    from benchmarks import onnx_runtime, pytorch

    model = pytorch.build(name)
    example, other = (
        model.geometry(torch.tensor(random_clouds(2, 1024, 3, seed=n))) for n in (0, 1)
    )
    with torch.no_grad():
        for _ in range(10):  # With the initial statistics, the logits hardly depend on the cloud.
            model(*example)
        expected = model.eval()(*other).numpy()
    run = onnx_runtime.exported(model, example, "cpu")
    np.testing.assert_allclose(run(*other), expected, atol=1e-3 * np.abs(expected).max())
    assert not np.allclose(run(*example), expected, atol=1e-2 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["ssg", "msg", "kdnet"])
def test_the_pytorch_baseline_has_our_layers(name):
    pytest.importorskip("torch")
    from benchmarks import pytorch

    count = sum(array.numel() for array in pytorch.build(name).parameters())
    assert count == count_parameters(
        pcnets.create_model(f"modelnet40_{name}"), random_clouds(1, 8, 3)
    )
