"""Text with a row for each point: .csv, .tsv, .txt, .xyz, .pts and .asc."""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io import names, records, text
from pcnets.io.cloud import Cloud, Columns, column_names
from pcnets.io.formats import table_layout
from pcnets.io.formats.table_layout import Layout
from pcnets.io.original import Fields, Original

_HEAD_LINES, _LONGEST_LINE, _ROWS_AT_ONCE = 100, 1 << 16, 1 << 16
_SEARCHED_LINES = 1 << 20  # A depth image may begin with many rows that hold no point.
_SWAP_MARKS = str.maketrans(",.", ".,")
_GROUPED = re.compile(rf"[-+]?\d{{1,3}}([,{table_layout.GROUPING}]\d{{3}})+(\.\d*)?")
_LEICA = "x", "y", "z", "intensity", "red", "green", "blue"
_QUOTED = r'"(?:[^"]++|"")*+"'


def read_table(path: Path, columns: Columns) -> Cloud:
    """Reads a table. `columns` are used where no header names x, y and z."""
    layout = _layout(path)
    try:
        table = _parse(path, layout, lenient=False)
    except UsageError:
        table = _parse(path, layout, lenient=True)
    if layout.count is not None and len(table[0]) < layout.count:
        text.check_count(len(table[0]), layout.count, "points")
    has_axes = layout.names and names.find(layout.names, names.COORDINATES)
    if layout.names and (has_axes or (not columns and len(table) > 3)):
        cloud = Cloud.from_fields(dict(zip(layout.names, table, strict=True)))
        is_2d = np.isnan(cloud.points[:, 2]).all()
        return dataclasses.replace(cloud, points=cloud.points[:, :2]) if is_2d else cloud
    table = table[layout.has_index :]
    if columns is None and layout.count and path.suffix.lower() == ".pts" and len(table) in (4, 7):
        columns = _LEICA[: len(table)]
    return Cloud.from_columns(table, columns)


def write_table(file: BinaryIO, cloud: Cloud, separator: str) -> None:
    """Writes a header, then numbers that read back exactly. A 2D cloud gets a z of NaN."""
    no_z = np.full(len(cloud.points), np.nan)
    columns = dict(zip("xyz", [*cloud.points.T, no_z], strict=False))
    for name, values in records.flatten(cloud.fields).items():
        is_packed = (name,) in names.PACKED_COLORS and values.dtype == np.float32
        values = values.astype(np.uint8) if values.dtype == bool else values
        # As text, a float would lose the bits that PCL packs a color into.
        columns[names.unused(name, columns)] = values.view(np.uint32) if is_packed else values
    wrapper = io.TextIOWrapper(file, "utf-8", errors="surrogateescape", newline="")
    writer = csv.writer(wrapper, delimiter=separator, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    writer.writerows(map(as_text, row) for row in _transposed(columns))
    wrapper.detach()


def append_to_table(file: BinaryIO, original: Original, new: Fields) -> None:
    """Copies a table as UTF-8 with further columns, and leaves all else as it was written."""
    layout = _layout(original.path)
    gap = layout.separator or " "
    suffixes = text.suffixes(new, gap, "," if layout.decimal_comma else ".")
    header = layout.header and _extended_header(layout, list(new), original.columns)

    def extended(lines: Iterable[text.Line]) -> Iterator[str]:
        count = 0
        for number, line in lines:
            if layout.header and line.strip(" \r\n\ufeff") == layout.header[1]:
                line = line.replace(layout.header[1], header or "", 1)
            elif number >= layout.first_row and (row := _row(line, layout)):
                line, count = line.replace(row, row + suffixes[count % len(suffixes)], 1), count + 1
            yield line
        original.check_unchanged(count)

    with text.opened(original.path) as lines:
        file.write("\ufeff".encode() if lines.encoding != "utf-8" else b"")
        text.write_lines(file, extended(_logical_lines(lines, layout)))


def as_text(value: object) -> object:
    """Keeps a spreadsheet from running a cell of text as a formula.

    Args:
        value: A cell's value.

    Returns:
        The value, with an apostrophe before text that begins as a formula does.
    """
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _layout(path: Path) -> Layout:
    with text.opened(path) as file:
        numbered = enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1)
        filled = (
            (number, line.strip(" \r\n")) for number, line in numbered if line.strip(" \t\r\n,;|")
        )
        head, rows = [], 0
        for line in itertools.islice(filled, _SEARCHED_LINES):
            is_row = (
                not table_layout.is_comment(line[1]) and len(re.findall(r"\d[\d.]*", line[1])) >= 3
            )
            head += [line] if is_row or len(head) < 10 * _HEAD_LINES else []
            if (rows := rows + is_row) == _HEAD_LINES:
                break
        layout = table_layout.layout_of(head)
        if layout.decimal_comma is None and layout.separator != ",":
            marks = (re.search(r"\d([.,])\d", _row(line, layout)) for line in file)
            first = next(filter(None, marks), None)
            return dataclasses.replace(layout, decimal_comma=bool(first and first[1] == ","))
    return layout


def _logical_lines(file: Iterable[str], layout: Layout) -> Iterator[text.Line]:
    """Yields numbered lines, joined where a quoted cell holds a line break.

    NumPy would let a quote that is never closed swallow the rows after it.
    """
    gap = re.escape(layout.separator) if layout.separator else r"\s"
    # A quote opens a cell only at the cell's start.
    is_closed = re.compile(rf'(?:(?:{_QUOTED}|(?!"))[^{gap}]*+(?:{gap}|\Z))*+').fullmatch
    lines, may_precede = enumerate(file, 1), f'" \t{layout.separator or ""}'
    for number, line in lines:
        # A cell can be open only if the last quote begins it, or is one of a doubled pair.
        if (
            '"' in line
            and f" {line}"[line.rfind('"')] in may_precede
            and number >= layout.first_row
        ):
            while (row := _row(line, layout)) and not is_closed(row):
                _, following = next(lines, (0, ""))
                swallows_a_row = table_layout.is_whole_row(following, layout) and (
                    '"' not in following or table_layout.is_whole_row(line, layout)
                )
                if not following or swallows_a_row or len(line) > _LONGEST_LINE:
                    raise UsageError(f"line {number} has a quote that is not closed: {row!r:.100}")
                line += following
        yield number, line


def _row(line: str, layout: Layout) -> str:
    """Returns the part of a line that holds a point, or nothing if it holds none."""
    row = (table_layout.without_comment(line) if "#" in line else line).strip(" \r\n")
    separator = layout.separator
    if row[:1].isdigit() or row[:1] == "-":
        if layout.count is not None and row.isdigit():  # A further scan of a .pts file begins.
            return ""
    elif (
        not row.strip(' \t,;|"\x1a')
        or table_layout.is_comment(row.lstrip())
        or (layout.header and row.lstrip("\ufeff") == layout.header[1])  # Files were joined.
    ):
        return ""
    while separator and row[-1] == separator and row.count(separator) >= len(layout.is_text):
        row = row[:-1].rstrip(" ")
    return row


def _load(path: Path, layout: Layout, dtype: np.dtype, **options: Any) -> np.ndarray:
    """Parses the rows, with commas and points swapped if the decimal mark is a comma."""
    swap = _SWAP_MARKS if layout.decimal_comma else {}
    with text.opened(path) as file:
        lines = itertools.islice(_logical_lines(file, layout), layout.first_row - 1, None)
        rows = ((number, row) for number, line in lines if (row := _row(line, layout)))
        return text.numbers(
            ((number, row.translate(swap)) for number, row in rows) if swap else rows,
            dtype,
            delimiter=layout.separator and layout.separator.translate(swap),
            quotechar='"',
            **options,
        )


def _parse(path: Path, layout: Layout, *, lenient: bool) -> list[np.ndarray]:
    """Returns the columns. `lenient` allows empty cells and stray spaces, but is much slower."""
    titles = layout.names if lenient and layout.names else ["x"] * len(layout.is_text)
    # A column of remarks or ids may hold its first word far down.
    as_cells = [
        is_text or not names.is_known(title)
        for is_text, title in zip(layout.is_text, titles, strict=True)
    ]
    dtype = np.dtype([("", object if is_text else np.float64) for is_text in as_cells])
    numeric = [index for index, is_text in enumerate(as_cells) if not is_text]
    converters = dict.fromkeys(numeric, _number) if lenient else None
    table = _load(path, layout, dtype, converters=converters)
    columns = [table[name] for name in dtype.names or ()]
    for index in set(range(len(columns))) - set(numeric):
        try:
            columns[index] = np.array(list(map(_number, columns[index])))
        except ValueError:
            swap = _SWAP_MARKS if layout.decimal_comma else {}
            cells = [cell.translate(swap).strip() for cell in columns[index]]
            columns[index] = np.array(cells, object)
    return [_exact(path, layout, index, column) for index, column in enumerate(columns)]


def _exact(path: Path, layout: Layout, index: int, column: np.ndarray) -> np.ndarray:
    """Reads a column again if it holds integers that float64 rounds, such as nanoseconds."""
    if column.dtype != object and np.abs(column).max(initial=0) >= 2**53:
        dtype = np.dtype(np.int64 if column.min() < 0 or column.max() < 2**63 else np.uint64)
        with contextlib.suppress(UsageError):  # They are not all integers.
            return _load(path, layout, dtype, usecols=[index]).ravel()
    return column


def _number(cell: str) -> float:
    """Parses a cell whose decimal mark is a point."""
    cell = cell.strip().strip('"').replace(table_layout.MINUS, "-")
    if table_layout.is_missing(cell):
        return np.nan
    if _GROUPED.fullmatch(cell) and (cell.count(",") != 1 or "." in cell):
        return float(re.sub(r"[^-\d.]", "", cell))
    if re.fullmatch(r"[-+]?[\d.]*,[\d.,]*", cell):
        raise UsageError("another decimal mark than the rest, or thousands that could be decimals")
    return float(cell.replace("_", "?"))


def _transposed(columns: Mapping[str, np.ndarray]) -> Iterator[tuple[object, ...]]:
    count = len(next(iter(columns.values())))
    for start in range(0, count, _ROWS_AT_ONCE):
        parts = (values[start : start + _ROWS_AT_ONCE].tolist() for values in columns.values())
        yield from zip(*parts, strict=True)


def _extended_header(layout: Layout, new: list[str], columns: Columns) -> str:
    """Returns the header's line with the new names, and `original_` before any that they take."""
    line, gap = (layout.header or (0, ""))[1], layout.separator or " "
    if layout.names is None:  # It only numbers the columns.
        titles = column_names(len(layout.is_text) - layout.has_index, columns)
        return gap.join([""] * layout.has_index + names.make_room(titles, new) + new)
    gap = gap if gap in line else "," if "," in line else " "  # That of `np.savetxt` may differ.
    bare = line.lstrip("#/% ")
    between = r"\s" if gap == " " else re.escape(gap)
    parts = re.split(rf"( *{_QUOTED}|[^{between}]+)", bare)
    old = [part.strip(' "') for part in parts[1::2]]
    renamed = zip(parts[1::2], old, names.make_room(old, new), strict=True)
    parts[1::2] = [part.replace(title, name, 1) for part, title, name in renamed]
    titles = "".join(parts)
    named = _row(titles, dataclasses.replace(layout, header=None)) or titles
    return line.removesuffix(bare) + gap.join([named, *new]) + titles.removeprefix(named)
