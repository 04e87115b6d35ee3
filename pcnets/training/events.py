"""TensorBoard's event files, if its extra is installed."""

import importlib
import importlib.util
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path


def write_events(folder: Path, history: Sequence[Mapping[str, float]], first: int) -> None:
    """Adds the epochs from `first` on. From 0 it starts afresh, as a resumed run must."""
    if not history or importlib.util.find_spec("tensorboardX") is None:
        return
    if first == 0:
        shutil.rmtree(folder, ignore_errors=True)
    writer = importlib.import_module("tensorboardX").SummaryWriter
    with writer(str(folder), filename_suffix=f".{len(history):06}") as events:
        for line in history[first:]:
            for name in line.keys() - {"epoch"}:
                events.add_scalar(name.replace("_", "/", 1), line[name], line["epoch"])
