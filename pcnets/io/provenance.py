"""The record that lies beside each prediction, so that it is never taken for a user's own file."""

import dataclasses
from pathlib import Path

from pcnets._base import storage

RECORDS_FOLDER = ".pcnets"


@dataclasses.dataclass(frozen=True)
class Record:
    """Hashes of what an output was made from and of its content, and its number of points."""

    recipe: str
    content: str
    points: int = 0


def record_path(path: Path) -> Path:
    return path.parent / RECORDS_FOLDER / f"{storage.digest(path.name)}.json"


def prediction_record(path: Path) -> Record | None:
    """Returns an output's record, or None if it has none or the file was edited."""
    record = storage.read_json(record_path(path), Record)
    return record if record and record.content == storage.content_digest(path) else None
