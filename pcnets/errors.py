"""The error for problems that a user can put right, and help with wording it."""

import difflib
from collections.abc import Iterable, Sequence

_MOST_LISTED = 20


class UsageError(ValueError):
    """A problem with the caller's settings, files or folders. Its message needs no traceback."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    known = sorted(known)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."


def listed(problems: Sequence[object]) -> str:
    """Indented lines to follow a colon."""
    lines = list(problems[:_MOST_LISTED])
    if len(problems) > _MOST_LISTED:
        lines.append(f"and {len(problems) - _MOST_LISTED} more")
    return "".join(f"\n  {line}" for line in lines)
