"""Progress bars and the log. They go to standard error, which leaves standard output to results."""

import logging
import sys
from collections.abc import Iterable
from typing import Any, override

from tqdm import tqdm


class _AboveBars(logging.Handler):
    @override
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


# The log tells what was derived and what was left out, so it shows without any configuration.
log = logging.getLogger("pcnets")
if not log.handlers:
    log.addHandler(_AboveBars())
    log.setLevel(log.level or logging.INFO)
    log.propagate = False


def bar(items: Iterable[Any] | None, description: str, unit: str, **options: Any) -> tqdm:
    """Returns a progress bar. Quick jobs show none, and a log file gets few updates."""
    defaults = {
        "mininterval": 0.2 if sys.stderr.isatty() else 10,
        "miniters": 1,
        "delay": 1,
        "leave": False,
        "disable": not log.isEnabledFor(logging.INFO),
    }
    return tqdm(items, description, unit=f" {unit}", dynamic_ncols=True, **defaults | options)


def warn_not_finite(points: int, file: object = "") -> None:
    """Logs how many points were left out for their coordinates, if any were."""
    if points:
        source = file and f" of {file}"
        log.warning(f"Left out {points:,} points{source} whose coordinates are not finite.")
