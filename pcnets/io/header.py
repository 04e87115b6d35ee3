"""Reads the text header of a PLY or PCD file, whose body may be text or binary."""

import codecs
import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from pcnets._base.errors import UsageError
from pcnets.io import text

_USUAL_HEADER, _LONGEST_HEADER = 1 << 11, 1 << 20


def read_lines(path: Path, last_line: str, format_name: str) -> list[str]:
    """Returns the header's lines with their endings, up to the one that matches `last_line`."""
    for size in _USUAL_HEADER, _LONGEST_HEADER:
        with text.opened(path) as file:
            start = file.read(size)
        # A binary body may begin with the byte of a line feed, so the first line shows the ending.
        ending = r"\r" if re.match(r"[^\r\n]*\r(?!\n)", start) else r"\r?\n"
        end = re.search(rf"(?<![^\r\n])[ \t]*{last_line}[ \t]*({ending}|\r|\n|\Z)", start)
        if end and end.end() < size:
            return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", start[: end.end()])
    raise UsageError(f"does not begin with a whole {format_name} header")


@contextlib.contextmanager
def text_body(path: Path, header: list[str]) -> Iterator[Iterator[str]]:
    """Opens the lines that follow the header."""
    with text.opened(path) as file:
        yield itertools.islice(file, len(header), None)


def binary_body(path: Path, header: list[str]) -> bytes:
    """Returns the bytes that follow the header."""
    start = text.encode("".join(header))
    with path.open("rb", buffering=0) as file:
        file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
        if file.read(len(start)) != start:
            raise UsageError("is binary, but has been saved again as text in another encoding")
        return file.read()
