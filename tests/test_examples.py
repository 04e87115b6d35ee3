import runpy

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_the_nnx_loop_learns_its_three_shapes():
    example = runpy.run_path(str(ROOT / "examples" / "nnx_loop.py"))
    assert example["main"](steps=120) > 0.9
