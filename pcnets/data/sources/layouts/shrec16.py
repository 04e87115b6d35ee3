"""ShapeNetCore55 as the SHREC'16 contest gave it out."""

import csv
from pathlib import Path

from pcnets import io
from pcnets._base.errors import UsageError, in_file, library_parsing
from pcnets._base.progress import log
from pcnets.data.sources.source import Example, Source
from pcnets.io.folders import visible

_EMPTY_AS_PUBLISHED = {4004, 39231}


def aligned(root: Path) -> Source | None:
    """`{train,val,test}[_normal]/`, flat or by synset, with labels in CSV files beside them."""
    return _source(root, ("_normal", "", "_allinone"))


def perturbed(root: Path) -> Source | None:
    """`{train,val,test}_perturbed/`: the same shapes in random orientations."""
    return _source(root, ("_perturbed",))


def _source(root: Path, suffixes: tuple[str, ...]) -> Source | None:
    files = {}
    for split in ("train", "val", "test"):
        folders = [root / f"{split}{suffix}" for suffix in suffixes]
        found = next(filter(None, (visible(folder.rglob("*.obj")) for folder in folders)), [])
        files[split] = [path for path in found if not _is_known_to_be_empty(path)]
    if not any(files.values()):
        return None
    tables = visible(root.glob("*.csv"))
    labels = _labels(tables)

    def read(path: Path, _: str) -> list[Example]:
        by_folder = (path.parent.name, "") if path.parent.name.isdigit() else None
        label = labels.get(_number(path.stem), by_folder)
        if label is None:
            raise UsageError(f"has no row in any CSV file of {root}, such as test.csv or all.csv")
        return [Example(label[0], io.read(path), label[1])]

    return Source(files, read, up_axis="y", other_files=tables)


def _labels(tables: list[Path]) -> dict[int | None, tuple[str, str]]:
    """Returns each shape's synset, and its finer one if it has any."""
    labels = {}
    for table in tables:
        with in_file(table), library_parsing():
            rows = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines(), restval="")
        if not {"id", "synsetId", "subSynsetId"} <= set(rows.fieldnames or ()):
            raise UsageError(
                f"{table} needs the comma-separated columns id, synsetId and subSynsetId"
            )
        for row in (row for row in rows if row["synsetId"].strip()):
            # Spreadsheets drop the leading zeros.
            synset, finer = row["synsetId"].strip().zfill(8), row["subSynsetId"].strip().zfill(8)
            label = synset, "" if finer in (synset, "0" * 8) else finer
            if labels.setdefault(_number(row["id"]), label) != label:
                raise UsageError(
                    f"{table} gives shape {row['id']} another label than an earlier row"
                )
    return labels


def _number(name: str) -> int | None:
    digits = name.strip().removeprefix("model_")
    return int(digits) if digits.isdigit() else None


def _is_known_to_be_empty(path: Path) -> bool:
    if empty := _number(path.stem) in _EMPTY_AS_PUBLISHED and not path.read_bytes().strip():
        log.warning(f"Left out {path}, which is empty in the published set.")
    return empty
