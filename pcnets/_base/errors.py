"""The errors for problems that a user can put right, and help with wording them."""

import contextlib
import difflib
import os
from collections.abc import Iterable, Iterator, Sequence


class UsageError(ValueError):
    """A problem with the caller's settings, files or folders. Its message needs no traceback."""


class FileError(UsageError):
    """A problem with one file, whose name begins the message."""


@contextlib.contextmanager
def in_file(file: str | os.PathLike[str]) -> Iterator[None]:
    """Puts the file's name before a refusal, or an error of the system, that is raised inside.

    Any other exception is a bug in pcnets, and keeps its traceback.
    """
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


@contextlib.contextmanager
def library_parsing() -> Iterator[None]:
    """Reports an exception of another library's parser as a damaged file.

    Such parsers raise whatever their code runs into. Wrap the library's call alone, so that a bug
    of ours is never blamed on the file.
    """
    try:
        yield
    except UsageError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # The disk's fault, not the content's.
            raise
        cause = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        raise UsageError(f"is damaged, or not in the format of its name ({cause})") from error


def first_line(error: BaseException) -> str:
    """Returns the start of an error's message, which in another library may run to pages."""
    return str(error).partition("\n")[0][:200] or type(error).__name__


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that names the nearest known word, or else all of them."""
    known = sorted(known)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."


def listed(problems: Sequence[object], most: int = 20) -> str:
    """Returns an indented line for each problem, to follow a colon."""
    lines = list(problems[:most])
    if len(problems) > most:
        lines.append(f"and {len(problems) - most} more")
    return "".join(f"\n  {line}" for line in lines)
