"""The record that lies beside each prediction, so that it is never taken for a user's own file."""

import dataclasses
from pathlib import Path

from pcnets._base import storage

LEDGER = ".pcnets"  # The folder of records.


@dataclasses.dataclass(frozen=True)
class Record:
    """Keys for what a file was made from and for what it held, and how many points those were."""

    recipe: str
    content: str
    points: int = 0


def record_path(path: Path) -> Path:
    return path.parent / LEDGER / f"{storage.digest(path.name)}.json"


def prediction_record(path: Path) -> Record | None:
    """That of a prediction which no one has changed since."""
    record = storage.read_json(record_path(path), Record)
    return record if record and record.content == storage.content_digest(path) else None
