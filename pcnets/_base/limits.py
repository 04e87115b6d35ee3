"""The most that pcnets accepts, and what it says when memory runs out before that."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from pcnets._base.errors import UsageError, first_line


class Limit(NamedTuple):
    """At most so many things."""

    most: int
    things: str

    def check(self, count: int, subject: str = "") -> None:
        if count > self.most:
            message = f"{subject} has {count:,} {self.things}, and {self.most:,} is the most"
            raise UsageError(message.strip())


FILE_BYTES = Limit(64 << 30, "bytes")
POINTS = Limit(1_000_000_000, "points")  # Indices are 32-bit integers.
DRAWN_POINTS = Limit(1 << 20, "points")  # Of one cloud that a network reads.
SHAPE_CLASSES = Limit(5_000, "classes")  # The confusion matrix grows as their square.
POINT_CLASSES = Limit(1_000, "classes")  # Every point has a score for each.

# A TPU says only that it could not allocate or reserve. A full disk is an exhausted resource too.
_LACK_OF_MEMORY = re.compile(
    r"out.of.memory|alloc_failed|bad_alloc"
    r"|resource.exhausted.*(to (allocate|reserve)|allocat(ing|ion)\b|\b(hbm|vmem)\b)",
    re.IGNORECASE | re.DOTALL,
)


@contextlib.contextmanager
def within_memory(advice: str) -> Iterator[None]:
    """Answers a lack of memory, on the host or on a device, with what to lower."""
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:
        is_lacking = isinstance(error, MemoryError) or _LACK_OF_MEMORY.search(str(error))
        if isinstance(error, UsageError) or not is_lacking:
            raise
        raise UsageError(f"ran out of memory ({first_line(error)}). {advice}") from error
