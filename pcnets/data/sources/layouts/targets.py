"""A folder of shapes with a `targets.csv`, which gives each file's numbers to regress."""

import collections
import copy
import csv
import itertools
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from pcnets._base.errors import UsageError, in_file, listed
from pcnets.data.sources.layouts import folders
from pcnets.data.sources.source import Source, checked_targets
from pcnets.io import text
from pcnets.io.folders import files_under

type Row = tuple[int, str, dict[str, str]]  # The line, the file's name, and its cells by column.


def with_targets(root: Path) -> Source | None:
    """Files at any depth, split as scans are. Each must have one row in the table."""
    table = next((path for path in root.iterdir() if path.name.lower() == "targets.csv"), None)
    source = table and folders.flat(root, [path for path in files_under(root) if path != table])
    if not table or not source:
        return None
    paths = [Path(str(path)) for paths in source.files.values() for path in paths]
    with in_file(table):
        targets = _targets_by_file(_rows(table), paths, root)

    def targets_of(path: Path) -> dict[str, float]:  # A bad cell makes its file a bad one.
        return checked_targets(targets[path])

    return copy.replace(source, targets_of=targets_of, other_files=[table])


def _rows(table: Path) -> list[Row]:
    """Reads the table, whose separator is the one that gives its header the most columns."""
    with text.opened(table) as file:
        lines = file.readlines()
    first = next((line for line in lines if line.strip()), "")
    separator = max("\t;,", key=lambda each: len(next(csv.reader([first], delimiter=each), [])))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise UsageError(f"line {reader.line_num} cannot be read: {error}") from error
    rows = [(line, cells) for line, cells in rows if any(cells)]
    header = _without_empty_end(rows[0][1]) if rows else []
    names = header[1:]
    if not names or not all(names) or len(set(names)) < len(names) or _are_numbers(names):
        raise UsageError("must begin with a header of distinct names, such as file,mass")

    parsed = []
    for line, cells in rows[1:]:
        name, *values = _without_empty_end(cells)
        if len(values) > len(names):
            raise UsageError(f"line {line} has {len(values)} targets, and the header {len(names)}")
        if separator == ";":  # Spreadsheets write it where the decimal mark is a comma.
            values = [value.replace(",", ".") for value in values]
        parsed.append((line, name, dict(itertools.zip_longest(names, values, fillvalue=""))))
    return parsed


def _targets_by_file(
    rows: Sequence[Row], paths: Sequence[Path], root: Path
) -> dict[Path, dict[str, str]]:
    """Pairs rows with files. A row may leave out the file's suffix, and its folder."""
    by_path, by_name = collections.defaultdict(list), collections.defaultdict(list)
    for path in paths:
        relative = path.relative_to(root)
        for form in {relative, relative.with_suffix("")}:
            by_path[form.as_posix()].append(path)
            by_name[form.name].append(path)
        by_path[Path(os.path.abspath(path)).as_posix()].append(path)  # noqa: PTH100

    targets, problems = {}, []
    for line, name, values in rows:
        key = PurePosixPath(name.replace("\\", "/")).as_posix()
        matches = by_path.get(key) or by_name.get(key, [])
        if not matches:
            problems.append(f"line {line} names {name}, and there is no such file")
        elif len({path.parent for path in matches}) > 1:
            problems.append(f"line {line} names {name}, which several folders have")
        elif any(targets.setdefault(path, values) != values for path in matches):
            problems.append(f"line {line} gives {name} other targets than an earlier line")
        targets |= {path: targets.get(path, values) for path in matches}
    problems += [f"no line names {path.relative_to(root)}" for path in paths if path not in targets]
    if problems:
        raise UsageError(f"does not match the files beside it:{listed(problems)}")
    return targets


def _without_empty_end(cells: list[str]) -> list[str]:
    """Drops the empty columns that spreadsheets leave at the end of a row."""
    return cells[: max(column for column, cell in enumerate(cells) if cell) + 1]


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(cell.strip("+-0123456789.,eE") == "" and cell[0] not in "eE" for cell in cells)
