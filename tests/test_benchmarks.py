"""That the benchmark runs and compares like with like. Nothing here judges a time."""

import pytest

import pcnets
from tests.helpers import random_clouds, run_python
from tests.test_models import count_parameters


def test_a_case_prints_a_row_for_each_contender():
    table = run_python("-m", "benchmarks", "--only=512 farthest", "--rounds=1", "--batch_size=2")
    rows = [line.split(" | ") for line in table.splitlines() if "farthest" in line]
    assert [row[1] for row in rows[:2]] == ["pcnets", "plain JAX"]
    assert all(float(row[6].replace(",", "")) > 10 for row in rows)


@pytest.mark.parametrize("name", ["ssg", "msg", "kdnet"])
def test_the_pytorch_baseline_has_our_layers(name):
    pytest.importorskip("torch")
    from benchmarks import pytorch

    count = sum(array.numel() for array in pytorch.build(name).parameters())
    assert count == count_parameters(
        pcnets.create_model(f"modelnet40_{name}"), random_clouds(1, 8, 3)
    )
