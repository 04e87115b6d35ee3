"""The files that a command is given, by name or by folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pcnets._base.errors import UsageError
from pcnets.io.folders import files_under
from pcnets.io.provenance import prediction_record


class InputFile(NamedTuple):
    """A file, and its path relative to the folder that was given."""

    path: Path
    name: Path


def find_files(paths: Sequence[str | os.PathLike[str]]) -> list[InputFile]:
    """Returns each file once. Earlier predictions in a folder are left out."""
    found: dict[Path, InputFile] = {}
    for given in (Path(path).expanduser() for path in paths):
        inputs = [InputFile(given, Path(given.name))]
        if given.is_dir():
            inputs = [
                InputFile(p, p.relative_to(given))
                for p in files_under(given)
                if not prediction_record(p)
            ]
        if not inputs:
            raise UsageError(f"{given} holds no clouds, or only those that were predicted")
        for each in inputs:
            found.setdefault(Path(os.path.abspath(each.path)), each)  # noqa: PTH100
    return list(found.values())
