"""Reads and extends lines of numbers, for every text format."""

import contextlib
import io
import itertools
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io.records import narrowed

type Line = tuple[int, str]  # The line's number in the file, and its text.

TRAILING = " \t\r\n\0\x1a"  # Programs end a file with white space, zeros or DOS's end mark.
_LINES_AT_ONCE = 1 << 11


@contextlib.contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    """Opens a text file and keeps its line endings. Bytes that are not UTF-8 pass through."""
    with path.open("rb") as file:
        try:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape", "")
        except UnicodeDecodeError as error:
            raise UsageError(f"is not valid {error.encoding} text: {error.reason}") from error


def encode(content: str) -> bytes:
    """Returns text as UTF-8, with any bytes that `opened` passed through."""
    return content.encode(errors="surrogateescape")


def write_lines(file: BinaryIO, lines: Iterable[str]) -> None:
    """Writes lines that have their own endings."""
    for batch in itertools.batched(lines, _LINES_AT_ONCE, strict=False):
        file.write(encode("".join(batch)))


def ending(line: str) -> str:
    """Returns a line's own ending."""
    return line[len(line.rstrip("\r\n")) :]


def uncommented(lines: Iterable[Line]) -> Iterator[Line]:
    """Yields the lines that hold anything before a #, without the comment."""
    for number, line in lines:
        if content := line.partition("#")[0].strip(TRAILING):
            yield number, content


def numbers(
    lines: Iterable[Line], dtype: Any = np.float64, comments: str | None = None, **options: Any
) -> np.ndarray:
    """Parses lines with `np.loadtxt`, and names the file's own line in an error."""
    last: Line = 0, ""

    def texts() -> Iterator[str]:
        nonlocal last
        for last in lines:
            yield last[1]

    try:
        with warnings.catch_warnings(action="ignore"):  # About blank lines, or no lines.
            rank = 1 if np.dtype(dtype).names else 2
            return np.loadtxt(texts(), dtype, comments, ndmin=rank, **options)
    except UsageError, UnicodeDecodeError:
        raise
    except ValueError as error:
        problem = "other columns than the rest" if "column" in str(error)[:40] else "a bad number"
        problem = str(error.__cause__) if isinstance(error.__cause__, UsageError) else problem
        raise UsageError(f"line {last[0]} has {problem}: {last[1].strip()!r:.100}") from None


def typed_columns(
    lines: Iterator[Line], count: int, types: Sequence[np.dtype], things: str
) -> list[np.ndarray]:
    """Parses the next `count` rows into one array for each column.

    A column gets its stated type only if that holds it exactly. Otherwise it stays float64, since
    many programs write more digits than the type that they state.
    """
    fields = [
        ("", dtype if dtype.kind in "iu" and dtype.itemsize == 8 else "f8") for dtype in types
    ]
    table = numbers(lines, fields, comments="#", max_rows=count)
    check_count(len(table), count, things)
    return [narrowed(table[f"f{index}"], dtype) for index, dtype in enumerate(types)]


def write_extended(file: BinaryIO, lines: Iterator[str], suffixes: list[str]) -> None:
    """Copies lines, with a suffix on each of the first rows. Comments and blank lines stay."""
    waiting = itertools.chain(suffixes, itertools.repeat(""))
    while batch := list(itertools.islice(lines, _LINES_AT_ONCE)):
        has_comments = "#" in "".join(batch)
        content = (line.partition("#")[0] for line in batch) if has_comments else batch
        rows = list(map(str.rstrip, content))
        parts = [""] * (3 * len(batch))
        parts[0::3], parts[2::3] = rows, map(str.removeprefix, batch, rows, strict=True)
        if all(rows):
            parts[1::3] = itertools.islice(waiting, len(rows))
        else:
            parts[1::3] = [row and next(waiting) for row in rows]
        file.write(encode("".join(parts)))


def suffixes(new: Mapping[str, np.ndarray], separator: str, decimal_mark: str = ".") -> list[str]:
    """Returns each point's new cells with a separator before each. Floats get four decimals."""
    texts, choices = [""], np.zeros(1, np.int64)
    for values in new.values():  # Far fewer suffixes than points differ, so each is made once.
        is_float = values.dtype.kind == "f"
        distinct, inverse = _distinct(np.rint(values * np.float64(1e4)) if is_float else values)
        cells = [f"{code / 1e4:.4f}" if is_float else str(code) for code in distinct]
        cells = [cell.replace(".", decimal_mark) for cell in cells]
        cells = [f'"{cell}"' if separator in cell else cell for cell in cells]
        pairs, choices = _distinct(choices * len(cells) + inverse)
        texts = [texts[pair // len(cells)] + separator + cells[pair % len(cells)] for pair in pairs]
    return np.array(texts, object)[choices].tolist()


def _distinct(values: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Like `np.unique` with its inverse, but needs no sort for whole numbers in a small range."""
    values = values.astype(np.int64, copy=False)
    low = int(values.min())
    if int(values.max()) - low > len(values):
        distinct, inverse = np.unique(values, return_inverse=True)
        return distinct.tolist(), inverse
    is_used = np.bincount(offsets := values - low) > 0
    return (np.flatnonzero(is_used) + low).tolist(), (np.cumsum(is_used) - 1)[offsets]


def check_count(found: int, stated: int, things: str) -> None:
    """Refuses a file that holds another number of things than its header states."""
    if found != stated:
        raise UsageError(f"has {found:,} {things}, but its header says {stated:,}")


def check_no_more_lines(lines: Iterable[Line]) -> None:
    """Refuses a file that has further lines after all those that its header counts."""
    for number, line in uncommented(lines):
        raise UsageError(f"has more data than its header counts, from line {number}: {line!r:.100}")


def is_count(word: str) -> bool:
    """Returns whether a header's word is a whole number, of a length that `int` accepts."""
    return word.isdecimal() and len(word) < 100
