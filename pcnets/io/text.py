"""Lines of numbers, for every format that is text."""

import contextlib
import io
import json
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pcnets._base.errors import UsageError

type Line = tuple[int, str]  # Its number in the file, and its text.


@contextlib.contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    """Opens a text file. Bytes that are not UTF-8 pass through, and can be written again."""
    with path.open("rb") as file:
        try:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape")
        except UnicodeDecodeError as error:
            raise UsageError(f"is not valid {error.encoding} text: {error.reason}") from error


def uncommented(lines: Iterable[str], first: int = 1) -> Iterator[Line]:
    """The lines that hold anything before a #."""
    for number, line in enumerate(lines, first):
        if content := line.partition("#")[0].strip():
            yield number, content


def numbers(lines: Iterable[Line], dtype: Any = np.float64, **options: Any) -> np.ndarray:
    """`np.loadtxt`, but an error names the file's own line."""
    last: Line = 0, ""

    def texts() -> Iterator[str]:
        nonlocal last
        for last in lines:
            yield last[1]

    try:
        with warnings.catch_warnings(action="ignore"):  # Of there being no lines.
            rank = 1 if np.dtype(dtype).names else 2
            return np.loadtxt(texts(), dtype, comments=None, ndmin=rank, **options)
    except UsageError:
        raise
    except ValueError as error:
        problem = "other columns than the rest" if "column" in str(error)[:40] else "a bad number"
        problem = str(error.__cause__) if isinstance(error.__cause__, UsageError) else problem
        raise UsageError(f"line {last[0]} has {problem}: {last[1]!r:.100}") from None


def check_count(found: int, stated: int, things: str) -> None:
    if found != stated:
        raise UsageError(f"has {found:,} {things}, but its header says {stated:,}")
