import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.h100 import cost_of
from pcnets import cli
from pcnets.ops.dispatch import by_platform
from pcnets.studies import device

PROGRAM = """
%fused (a: f32[4]) -> f32[4] {
  ROOT %n = f32[4]{0} negate(%a)
}

%body (state: (f32[4])) -> (f32[4]) {
  %state = (f32[4]{0}) parameter(0)
  %x = f32[4]{0} get-tuple-element(%state), index=0
  %y = f32[4]{0} fusion(%x), kind=kLoop, calls=%fused
  ROOT %out = (f32[4]{0}) tuple(%y)
}

ENTRY %main (given: (f32[4])) -> pred[2,3] {
  %given = (f32[4]{0}) parameter(0)
  %loop = (f32[4]{0}) while(%given), body=%body, backend_config={"known_trip_count":{"n":"5"}}
  ROOT %last = pred[2,3]{1,0} custom-call(%loop), custom_call_target="sort"
}
"""


def test_launches_are_counted_once_for_each_trip():
    assert cost_of(PROGRAM) == (5 + 1, 5 * 32 + 16 + 6)


def test_a_form_that_differs_fails_the_check():
    def faulty(x):
        return by_platform(jnp.square, jnp.negative, x, gpu=jnp.negative)

    arguments = (np.arange(3, dtype=np.float32),)
    assert device.check("square", jnp.square, arguments, 0).passed
    assert str(device.check("faulty", faulty, arguments, 0.1)).endswith("DIFFERS")


@pytest.mark.release
def test_this_device_passes(capsys):
    assert cli.main(["check"]) == 0
    assert capsys.readouterr().out.count("  ok") == 12
