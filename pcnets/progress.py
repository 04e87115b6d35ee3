"""Progress bars and remarks. They go to standard error, which leaves standard output to results."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(items: Iterable[Any] | None, description: str, unit: str, **options: Any) -> tqdm:
    """A bar with rate and time left. Quick jobs show none, and a log file gets few updates."""
    interval = 0.2 if sys.stderr.isatty() else 10
    defaults = {"mininterval": interval, "miniters": 1, "delay": 1, "leave": False}
    return tqdm(items, description, unit=f" {unit}", dynamic_ncols=True, **defaults | options)


def say(message: str) -> None:
    """Prints a line above any bar."""
    tqdm.write(message, file=sys.stderr)


def left_out(points: int, of: object = "") -> None:
    """Counts the points that are not finite, if there are any."""
    if points:
        say(f"Left out {points:,} points{of and f' of {of}'} whose coordinates are not finite.")
