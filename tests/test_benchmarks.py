"""That the benchmark runs and compares like with like. Nothing here judges a time."""

import pytest

from tests.helpers import run_python
from tests.test_models import PARAMETER_COUNTS


def test_a_case_prints_a_row_for_each_contender():
    table = run_python("-m", "benchmarks", "--only=farthest", "--rounds=1", "--batch_size=2")
    rows = [line.split(" | ") for line in table.splitlines() if "farthest" in line]
    assert [row[1] for row in rows[:2]] == ["pcnets", "plain JAX"]
    assert all(float(row[5].replace(",", "")) > 10 for row in rows)


@pytest.mark.parametrize("name", ["ssg", "msg"])
def test_the_pytorch_baseline_has_our_layers(name):
    pytest.importorskip("torch")
    from benchmarks import pytorch

    count = sum(array.numel() for array in pytorch.build(name).parameters())
    assert count == PARAMETER_COUNTS[f"modelnet40_{name}"][1]
