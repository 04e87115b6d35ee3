import pytest

from benchmarks import odd_input


@pytest.mark.release
def test_the_sweep_prints_a_ratio_for_each_oddity(capsys):
    odd_input.main(["--points=2000", "--repeats=1"])  # Its status judges times, and no test does.
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert len(rows) > 7
    assert {row.count(" | ") for row in rows} == {1 + len(odd_input.ODDITIES)}
