"""Tells the files that `predict` may skip or replace from those that it must leave alone."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import filelock

from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets.inference.files import InputFile
from pcnets.io.provenance import Record, prediction_record, record_path


class OutputFolder:
    """A folder that keeps a record of what each of its outputs was made from."""

    def __init__(self, path: Path, inputs: Sequence[InputFile], overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self._tidied: set[Path] = set()
        self._inputs = {each.path.resolve() for each in inputs}

    def finished(self, target: Path, recipe: str | None) -> Record | None:
        """Returns the record if the same command made the file. Raises if it must be kept."""
        if target.resolve() in self._inputs:
            raise UsageError(f"its output would replace the input {target}; choose another --out")
        if not target.exists():
            return None
        record = prediction_record(target)
        if record and record.recipe == recipe:
            return record
        if not self._overwrite:
            whose = (
                "is from another model, input or setting"
                if record
                else "was not made by this command"
            )
            raise UsageError(f"{target} {whose}; choose another --out, or add --overwrite")
        return None

    def write(
        self, target: Path, recipe: str, fill: Callable[[BinaryIO], object], points: int = 0
    ) -> None:
        """Writes an output whole. Its record comes first, so no crash leaves it without one."""
        records = record_path(target).parent
        records.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(records / "lock"):
            if records not in self._tidied:
                storage.remove_partial_files(records)
                self._tidied.add(records)
            if self.finished(target, recipe):  # Another process was quicker.
                return
            with storage.whole_file(target, scratch=records) as file:
                fill(file)
                file.flush()
                record = Record(recipe, storage.content_digest(Path(file.name)), points)
                storage.write_json(record_path(target), dataclasses.asdict(record))
