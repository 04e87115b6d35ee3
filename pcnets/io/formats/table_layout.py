"""Detects a point table's separator, header and columns from its first lines."""

import collections
import csv
import dataclasses
import re
from collections.abc import Sequence

from pcnets._base.errors import UsageError
from pcnets.io import names
from pcnets.io.text import Line

MINUS, GROUPING = "\N{MINUS SIGN}", "'\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"

_COMMENTS = "#", "//", "%"
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_MISSING = re.compile(r"|n/?a|null|none|-?(nan\(ind\)|1\.#(qnan|ind)0*)", re.IGNORECASE)
_SEPARATORS = ";", "|", ",", "\t", None  # None is any run of white space.
_NUMBER = re.compile(
    rf"[-+{MINUS}]?(\d[\d.,{GROUPING}]*|[.,]\d+|nan|inf(inity)?)(e[-+]?\d+)?", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True)
class Layout:
    """How to read a table.

    Attributes:
        separator: Between cells, or None for white space.
        decimal_comma: Whether numbers are written as 1,5, or None if these lines do not show.
        is_text: For each column.
        first_row: The number of the line where the points begin.
        header: The line that names the columns, if one does.
        names: Those names, unless it only numbers them.
        has_index: Whether it leaves the first column, of row numbers, without a name.
        count: The number of points, if a line states it.
    """

    separator: str | None
    decimal_comma: bool | None
    is_text: Sequence[bool]
    first_row: int
    header: Line | None
    names: Sequence[str] | None
    has_index: bool
    count: int | None


def layout_of(head: Sequence[Line]) -> Layout:
    """Detects the layout from a table's first lines that are not blank."""
    lines = [(number, line) for number, line in head if not is_comment(line)]
    fits = [(_rows(lines, separator), separator) for separator in _SEPARATORS]
    rows, separator = max(fits, key=lambda fit: len(fit[0]))
    if not rows:
        example = f" Line {lines[-1][0]} is {lines[-1][1]!r:.80}." if lines else ""
        raise UsageError(f"holds no rows of at least three numbers.{example}")
    numbered = min(rows) if _is_numbered_header(list(rows.values())) else None
    rows.pop(numbered or 0, None)

    columns = list(zip(*rows.values(), strict=True))
    before = [line for line in head if line[0] < min(rows)]
    header, titles = _header(before, separator, len(columns))
    if numbered:
        header, titles = (numbered, dict(before)[numbered]), None
    has_index = bool(header) and cells(header[1], separator)[0] == ""
    while len(columns) > 3 and not any(columns[-1]) and not (titles and titles[len(columns) - 1]):
        columns.pop()  # Lines end with a separator.
    incomplete = [
        number
        for number, line in before
        if number > (header[0] if header else 0)
        and _is_incomplete_row(line, separator, len(columns), has_index)
    ]
    counts = [line.strip(' ,;|\t"') for number, line in before if number not in incomplete]
    counts = [int(count) for count in counts if count.isdecimal()]
    is_text = [2 * sum(map(_is_value, column)) < len(column) for column in columns]
    values = [
        cell for each, text in zip(columns, is_text, strict=True) if not text for cell in each
    ]
    commas, points = (sum(_decimal_mark(cell) == mark for cell in values) for mark in ",.")
    return Layout(
        separator,
        commas > points if commas or points else None,
        is_text,
        min([*incomplete, *rows]),
        header,
        titles and _distinct(titles[: len(columns)]),
        has_index,
        counts[-1] if counts else None,
    )


def is_comment(line: str) -> bool:
    """Returns whether a line is a comment, and not a row that begins with an error like #N/A."""
    line = line.lstrip('"')
    return line.startswith(_COMMENTS) and not _SPREADSHEET_ERROR.match(line)


def is_missing(cell: str) -> bool:
    """Returns whether a cell stands for no value."""
    return bool(_MISSING.fullmatch(cell) or _SPREADSHEET_ERROR.fullmatch(cell))


def cells(line: str, separator: str | None) -> list[str]:
    """Splits a line into cells, without their quotes."""
    if separator is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    reader = csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def without_comment(line: str) -> str:
    """Returns a row without the comment at its end."""
    return re.sub(r'\s+#(\s[^"]*)?$', "", line)


def is_whole_row(line: str, layout: Layout) -> bool:
    """Returns whether a line has a cell for every column, and numbers enough for a point."""
    row = cells(re.sub('["\r\n]', "", line), layout.separator)
    return len(row) >= len(layout.is_text) and sum(map(_is_number, row)) >= 3


def _rows(lines: Sequence[Line], separator: str | None) -> dict[int, list[str]]:
    """Returns the lines that hold a point and have the usual number of cells."""
    if separator and not any(separator in line for _, line in lines):
        return {}
    split = {number: cells(without_comment(line), separator) for number, line in lines}
    rows = {
        number: row
        for number, row in split.items()
        if sum(map(_is_number, row)) >= 3 and not any(map(_holds_several, row))
    }
    widths = collections.Counter(map(len, rows.values()))
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    return {number: row for number, row in rows.items() if len(row) == usual}


def _header(
    before: Sequence[Line], separator: str | None, width: int
) -> tuple[Line | None, list[str] | None]:
    """Finds the line that names x, y and z, or else one that names the columns in another way."""
    other = None, None
    for number, line in before:
        bare = line.lstrip("#/% ")
        for each in (separator, None, ","):  # np.savetxt leaves a header's separator to the user.
            titles = cells(bare if each else names.UNIT.sub("", bare), each)
            if names.find(titles, names.COORDINATES):
                if len(titles) == width - 1 and titles[0] and not is_comment(line) and '"' in line:
                    titles.insert(0, "")  # R does not name its column of row names.
                if len(titles) >= width and not any(titles[width:]):
                    return (number, line), titles
                if not is_comment(line) and all(map(_is_word, titles)):
                    raise UsageError(
                        f"line {number} names {len(titles)} columns, but rows have {width}"
                    )
        titles = cells(line, separator)
        is_full = len(titles) == width >= (3 if separator else 4) and sum(map(bool, titles)) >= 3
        if is_full and not is_comment(line) and not any(map(_is_number, titles)):
            other = (number, line), titles
    return other


def _is_numbered_header(rows: Sequence[list[str]]) -> bool:
    """Returns whether the first row is 0, 1, 2, as pandas names the columns of an array."""
    titles = rows[0][1:] if rows[0][0] == "" else rows[0]
    has_fractions = any("." in cell or "," in cell for row in rows[1:] for cell in row)
    return (has_fractions or (len(rows) > 1 and rows[0][0] == "")) and titles == list(
        map(str, range(len(titles)))
    )


def _is_incomplete_row(line: str, separator: str | None, width: int, has_index: bool) -> bool:
    """Returns whether a line is a row with gaps, which must not be skipped as a title or count."""
    row = cells(line, separator)
    numeric = sum(map(_is_number, row))
    is_count = numeric == 1 and _is_number(row[0]) and not has_index
    is_sparse = all(map(_is_value, row)) and len(row) > 1 and not is_count
    is_point = numeric >= 3 and (all(map(_is_number, row[:3])) or line.count('"') % 2 == 1)
    return not is_comment(line) and (is_sparse or is_point or 2 <= numeric >= width - 1)


def _distinct(titles: Sequence[str]) -> list[str]:
    names.find(titles, names.COORDINATES)  # Refuses two columns of x.
    distinct: list[str] = []
    for position, title in enumerate(titles, 1):
        distinct.append(names.unused(title or f"column_{position}", distinct))
    return distinct


def _decimal_mark(cell: str) -> str:
    """Returns the last mark in a number, unless that also separates thousands."""
    marks = re.findall("[.,]", cell)
    return marks[-1] if marks and marks.count(marks[-1]) == 1 else ""


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_value(cell: str) -> bool:
    return _is_number(cell) or is_missing(cell)


def _is_word(cell: str) -> bool:
    return not cell.endswith(":") and not _is_number(cell)


def _holds_several(cell: str) -> bool:
    parts = re.findall(r"\S+", cell, re.ASCII)
    return len(parts) > 1 and all(map(_is_number, parts))
