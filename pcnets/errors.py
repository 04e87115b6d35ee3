"""The error for problems that a user can put right, and help with wording it."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence


class UsageError(ValueError):
    """A problem with the caller's settings, files or folders. Its message needs no traceback."""


class FileError(UsageError):
    """A problem with one file, whose name begins the message."""


@contextlib.contextmanager
def blaming(file: object) -> Iterator[None]:
    """Makes any error name the file, since each format's library has errors of its own."""
    try:
        yield
    except FileError:
        raise
    except UsageError as error:
        raise FileError(f"{file}: {error}") from error
    except OSError as error:
        raise FileError(f"{file}: {error.strerror or error}") from error
    except MemoryError as error:
        raise FileError(f"{file}: does not fit in memory; cut it into smaller files") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        raise FileError(
            f"{file}: is damaged, or not in the format of its name ({cause})"
        ) from error


def first_line(error: BaseException) -> str:
    """Of another library's error, which may run to pages."""
    return str(error).partition("\n")[0][:200] or type(error).__name__


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    known = sorted(known)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."


def listed(problems: Sequence[object], most: int = 20) -> str:
    """Indented lines to follow a colon."""
    lines = list(problems[:most])
    if len(problems) > most:
        lines.append(f"and {len(problems) - most} more")
    return "".join(f"\n  {line}" for line in lines)
