"""Text with a row for each point: .csv, .txt, .xyz and .pts."""

import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io import names, text
from pcnets.io.cloud import Cloud, Columns, displaced, names_for
from pcnets.io.formats import table_layout
from pcnets.io.formats.table_layout import Layout

_HEAD_LINES, _LONGEST_LINE, _ROWS_AT_ONCE = 100, 1 << 16, 1 << 16
_SEARCHED_LINES = 1 << 20  # A depth image may begin with many rows that hold no point.
_SWAP_MARKS = str.maketrans(",.", ".,")
_GROUPED = re.compile(rf"[-+]?\d{{1,3}}([,{table_layout.GROUPING}]\d{{3}})+(\.\d*)?")
_LEICA = "x", "y", "z", "intensity", "red", "green", "blue"


def read_table(path: Path, columns: Columns) -> Cloud:
    """`columns` serve where no header names x, y and z."""
    layout = _layout(path)
    try:
        table = _parse(path, layout, lenient=False)
    except UsageError:
        table = _parse(path, layout, lenient=True)
    if layout.count is not None and len(table[0]) < layout.count:
        text.check_count(len(table[0]), layout.count, "points")
    if layout.names and (
        names.find(layout.names, names.COORDINATES) or (not columns and len(table) > 3)
    ):
        return Cloud.from_fields(dict(zip(layout.names, table, strict=True)))
    table = table[layout.has_index :]
    if columns is None and layout.count and path.suffix.lower() == ".pts" and len(table) in (4, 7):
        columns = _LEICA[: len(table)]
    return Cloud.from_columns(table, columns)


def append_columns(
    source: Path, file: BinaryIO, new: Mapping[str, np.ndarray], columns: Columns = None
) -> None:
    """Copies a table with further columns, and leaves all else as its author wrote it."""
    layout = _layout(source)
    gap = layout.separator or " "
    added = (gap.join(_cell(value, layout) for value in row) for row in _records(new))
    with text.opened(source) as original:
        for number, line in enumerate(original, 1):
            line = line.removesuffix("\n")
            if layout.header and line.strip(" \ufeff") == layout.header[1]:
                line = _renamed_header(line, layout, list(new), columns)
            elif number >= layout.first_row and (row := _row(line, layout)):
                remark = line[line.index(row) + len(row) :].lstrip(gap + " ")
                line = f"{row}{gap}{next(added)} {remark}".rstrip()
            mark = "\ufeff" if number == 1 and original.encoding != "utf-8" else ""
            file.write(f"{mark}{line}\n".encode(errors="surrogateescape"))


def write_table(file: BinaryIO, cloud: Cloud, separator: str) -> None:
    """A header, then numbers that read back exactly."""
    columns = dict(zip("xyz", cloud.points.T, strict=False)) | dict(cloud.fields)
    wrapper = io.TextIOWrapper(file, "utf-8", errors="surrogateescape", newline="")
    writer = csv.writer(wrapper, delimiter=separator, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    writer.writerows(map(as_text, row) for row in _records(columns))
    wrapper.detach()


def as_text(value: object) -> object:
    """Keeps a spreadsheet from taking a cell of text for a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _layout(path: Path) -> Layout:
    with text.opened(path) as file:
        numbered = enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1)
        filled = (
            (number, line.strip(" \n")) for number, line in numbered if line.strip(" \t\n,;|")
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


def _row(line: str, layout: Layout) -> str:
    """The part of a line that holds a point, if any does."""
    row, separator = table_layout.without_remark(line).strip(" \n"), layout.separator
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


def _parse(path: Path, layout: Layout, *, lenient: bool) -> list[np.ndarray]:
    """The columns. Leniency allows for empty cells and stray spaces, at several times the cost."""
    titles = layout.names if lenient and layout.names else ["x"] * len(layout.is_text)
    # A column of remarks or ids may hold its first word far down.
    as_cells = [
        is_text or not names.is_known(title)
        for is_text, title in zip(layout.is_text, titles, strict=True)
    ]
    dtype = np.dtype([("", object if is_text else np.float64) for is_text in as_cells])
    numeric = [place for place, is_text in enumerate(as_cells) if not is_text]
    swap = _SWAP_MARKS if layout.decimal_comma else {}
    with text.opened(path) as file:
        lines = itertools.islice(enumerate(file, 1), layout.first_row - 1, None)
        rows = ((number, row) for number, line in lines if (row := _row(line, layout)))
        table = text.numbers(
            ((number, row.translate(swap)) for number, row in rows) if swap else rows,
            dtype,
            delimiter=layout.separator and layout.separator.translate(swap),
            quotechar='"',
            converters=dict.fromkeys(numeric, _number) if lenient else None,
        )
    columns = [table[name] for name in dtype.names or ()]
    for place in set(range(len(columns))) - set(numeric):
        try:
            columns[place] = np.array(list(map(_number, columns[place])))
        except ValueError:
            columns[place] = np.array(
                [cell.translate(swap).strip() for cell in columns[place]], object
            )
    return columns


def _number(cell: str) -> float:
    """Of a cell whose decimal mark has been made a point."""
    cell = cell.strip().strip('"').replace(table_layout.MINUS, "-")
    if table_layout.is_missing(cell):
        return np.nan
    if _GROUPED.fullmatch(cell) and (cell.count(",") != 1 or "." in cell):
        return float(re.sub(r"[^-\d.]", "", cell))
    if re.fullmatch(r"[-+]?[\d.]*,[\d.,]*", cell):
        raise UsageError("another decimal mark than the rest, or thousands that could be decimals")
    return float(cell.replace("_", "?"))


def _records(columns: Mapping[str, np.ndarray]) -> Iterator[tuple[object, ...]]:
    count = len(next(iter(columns.values())))
    for start in range(0, count, _ROWS_AT_ONCE):
        parts = (values[start : start + _ROWS_AT_ONCE].tolist() for values in columns.values())
        yield from zip(*parts, strict=True)


def _cell(value: object, layout: Layout) -> str:
    cell = f"{value:.4f}" if isinstance(value, float) else str(value)
    cell = cell.replace(".", ",") if layout.decimal_comma else cell
    return f'"{cell}"' if layout.separator == "," and "," in cell else cell


def _renamed_header(line: str, layout: Layout, new: list[str], columns: Columns) -> str:
    """The header with every column's name, in the rows' own separator."""
    gap, width = layout.separator or " ", len(layout.is_text) - layout.has_index
    old = layout.names or ["column_1"] * layout.has_index + names_for(width, columns)
    titles = [re.sub(r"^column_1$", "", title) for title in displaced(old, new)] + new
    quoted = [
        '"{}"'.format(title.replace('"', '""')) if gap in title or not title else title
        for title in titles
    ]
    return line[: len(line) - len(line.lstrip("#/% "))] + gap.join(quoted)
