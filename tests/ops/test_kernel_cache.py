import pytest

from pcnets import UsageError
from pcnets.ops.cpu.runtime import cache


def load():
    def double(word):
        return 2 * word

    return cache.load_or_compile(double, "double")


def test_a_kernel_is_compiled_once_and_a_cache_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PCNETS_CACHE", str(tmp_path))
    first, second = load(), load()
    assert (first.cache_hits, second.cache_hits, second.ctypes(21)) == (0, 1, 42)

    (compiled,) = tmp_path.rglob("*.nbc")
    compiled.write_bytes(b"")
    with pytest.raises(UsageError, match="kernels is damaged; delete it"):
        load()

    monkeypatch.setenv("PCNETS_CACHE", str(compiled))
    with pytest.raises(UsageError, match="set PCNETS_CACHE"):
        load()
