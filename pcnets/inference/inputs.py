"""The files that a command is given, by name or by folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pcnets._base.errors import UsageError
from pcnets.io.folders import files_under
from pcnets.io.provenance import prediction_record


class Input(NamedTuple):
    """A file, and its name from the folder that it was given by."""

    path: Path
    name: Path


def find_inputs(paths: Sequence[str | os.PathLike[str]]) -> list[Input]:
    """Each file once. Earlier predictions in a folder are passed over."""
    found: dict[Path, Input] = {}
    for given in (Path(path).expanduser() for path in paths):
        inputs = [Input(given, Path(given.name))]
        if given.is_dir():
            inputs = [
                Input(p, p.relative_to(given))
                for p in files_under(given)
                if not prediction_record(p)
            ]
        if not inputs:
            raise UsageError(f"{given} holds no clouds, or only those that were predicted")
        for each in inputs:
            found.setdefault(Path(os.path.abspath(each.path)), each)  # noqa: PTH100
    return list(found.values())
