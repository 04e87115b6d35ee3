"""Runs a study as ordinary runs in one folder, so that it stops and resumes as they do."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pcnets import config, inference, plot, training
from pcnets._base import storage
from pcnets._base.errors import UsageError, suggestion
from pcnets._base.progress import log
from pcnets.studies import density, kdnet, robustness
from pcnets.studies.table import Table

_STUDIES = {"density": density, "kdnet": kdnet}


def run(
    name: str,
    *,
    data_dir: str | os.PathLike[str] | None = None,
    workdir: str | os.PathLike[str] | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    model: inference.Predictor | None = None,
) -> list[Table]:
    """Runs a study and returns its tables.

    `robustness` tests `model`. The others train with the options of `pcnets.train`, and plot.
    """
    if name not in (names := [*_STUDIES, "robustness"]):
        raise UsageError(f"unknown study {name}. {suggestion(name, names)}")
    if name not in _STUDIES:
        if workdir or epochs:
            raise UsageError(f"{name} trains nothing, so it takes no workdir or epochs")
        predictor = model or inference.load("modelnet40_lite")
        return [robustness.table(predictor.changed(settings or {}), data_dir)]
    if model:
        raise UsageError(f"{name} trains networks of its own, so it takes no model")
    study, folder = _STUDIES[name], Path(workdir or f"runs/study_{name}").expanduser()
    common = {"data.name": "modelnet10", **study.DEFAULTS, **(settings or {})}
    given = config.load_experiment(study.EXPERIMENT, common).settings()
    if given.get("data.normals") and study.MOVES_POINTS:
        raise UsageError("the study moves points alone, so data.normals must be false")

    def train(variant: str, own: Mapping[str, Any]) -> inference.Predictor:
        finished = training.train(
            study.EXPERIMENT,
            data_dir=data_dir,
            workdir=folder / variant,
            epochs=epochs,
            settings={**common, **own},
        )
        # The folder knows where the data lay at first, and it may have moved.
        return inference.load(finished).changed({"data.dir": data_dir} if data_dir else {})

    tables, picture = list(study.tables(train)), folder / f"study_{name}.png"
    storage.write_whole(picture, plot.png(plot.accuracies(dict(tables))))
    log.info(f"Wrote {picture}")
    return tables
