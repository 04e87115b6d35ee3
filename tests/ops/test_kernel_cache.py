import errno

import pytest

from pcnets import UsageError
from pcnets.ops.cpu.runtime import cache


def load():
    def double(word):
        return 2 * word

    return cache.load_or_compile(double, "double")


def test_a_kernel_is_compiled_once_and_a_damaged_cache_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PCNETS_CACHE", str(tmp_path))
    first, second = load(), load()
    assert (first.cache_hits, second.cache_hits, second.ctypes(21)) == (0, 1, 42)

    (compiled,) = tmp_path.rglob("*.nbc")
    compiled.write_bytes(b"")
    with pytest.raises(UsageError, match="kernels is damaged; delete it"):
        load()


@pytest.mark.parametrize("is_full", [False, True], ids=["cannot_be_made", "full"])
def test_kernels_run_without_a_cache_after_one_remark(tmp_path, monkeypatch, capsys, is_full):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setenv("PCNETS_CACHE", str(tmp_path / "cache"))
    if is_full:
        monkeypatch.setattr(cache._Cache, "_save_overload", refuse)
    else:
        (tmp_path / "cache").touch()
    first, second = load(), load()
    assert (second.cache_hits, first.ctypes(21)) == (0, 42)
    assert capsys.readouterr().err.count("Set PCNETS_CACHE") == 1
