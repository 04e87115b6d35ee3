"""One pool of threads, for work on the host that does not hold Python's lock."""

import concurrent.futures
import functools
import os
from collections.abc import Callable


def share_out(work: Callable[[int], object], count: int) -> None:
    """Calls `work` with each number below `count`, on as many cores as the process may use."""
    numbers, cores = iter(range(count)), os.process_cpu_count() or 1

    def take_turns() -> None:
        for number in numbers:
            work(number)

    helpers = [_pool(os.getpid()).submit(take_turns) for _ in range(min(cores, count) - 1)]
    take_turns()
    for helper in helpers:
        if not helper.cancel():  # On a busy machine, one may not have started yet.
            helper.result()


@functools.cache
def _pool(process: int) -> concurrent.futures.ThreadPoolExecutor:
    """Returns the pool of one process. Threads do not survive a fork."""
    return concurrent.futures.ThreadPoolExecutor(os.cpu_count(), "pcnets")
