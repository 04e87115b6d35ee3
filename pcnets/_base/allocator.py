"""Keeps the C allocator from handing memory back between steps."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """Speeds up networks on a Linux CPU, for a process that stays near its peak memory.

    XLA allocates a step's scratch space anew each time, and glibc would fetch it from the system
    page by page. Call this before JAX's first computation. The command line does so itself.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_MMAP_MAX, 0), (_TRIM_THRESHOLD, 2**31 - 1), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
