"""A whole run: from an experiment's name to a scored model in a folder."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn

from pcnets import inference, progress, storage
from pcnets.config import ExperimentLike, load_experiment
from pcnets.data import Arrays, load_training
from pcnets.models import OwnModelSettings
from pcnets.training.folder import RunFolder
from pcnets.training.loop import fit
from pcnets.training.recipe import completed
from pcnets.training.report import report

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. It serves as the path of its folder, as in `pcnets.load(run)`."""

    workdir: Path
    results: dict[str, float]
    history: list[dict[str, float]] = dataclasses.field(repr=False)
    module: nn.Module | None = dataclasses.field(default=None, repr=False)

    def __fspath__(self) -> str:
        return str(self.workdir)


def train(
    experiment: ExperimentLike = "shapes",
    *,
    data_dir: PathLike | None = None,
    workdir: PathLike | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    init_from: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    model: nn.Module | None = None,
    data: Arrays | None = None,
) -> Run:
    """Trains an experiment and scores its test split. The same call again resumes or reports.

    Args:
        experiment: A name, or a TOML file.
        data_dir: The data set's folder or zip file. By default it is downloaded.
        workdir: The run's folder, by default `runs/<experiment>`.
        epochs: Short for the setting `train.epochs`.
        batch_size: Short for `train.batch_size`, which all devices share.
        seed: Short for `train.seed`.
        init_from: A finished run to take the first weights from.
        settings: Any others by dotted path, such as `{"augment.input_dropout": 0.875}`.
        model: Your own module, in place of the experiment's network.
        data: `(clouds, labels)`, or such pairs under "train", "test" and perhaps "val", in place
            of a folder.

    Raises:
        UsageError: For bad settings or data, a folder that holds another run, or divergence.
        KeyboardInterrupt: After saving, on Ctrl-C or SIGTERM.
    """
    shorthands = {
        "data.dir": data_dir,
        "train.epochs": epochs,
        "train.batch_size": batch_size,
        "train.seed": seed,
        "train.init_from": init_from,
    }
    given = {path: value for path, value in shorthands.items() if value is not None}
    if model is not None:
        given |= {"model.name": "own", "model.module": OwnModelSettings.of(model).module}
    loaded = load_experiment(experiment, {**(settings or {}), **given})
    folder = RunFolder(Path(workdir or Path("runs", loaded.name)).expanduser().absolute())
    # Mistakes are looked for before a long download or read, and not only after it.
    folder.check(loaded)
    if loaded.train.init_from and not folder.has_saved():
        inference.load(loaded.train.init_from)
    splits = load_training(loaded.data, data)
    loaded = completed(loaded, splits)

    with folder.claimed(loaded, splits):
        results = folder.results()
        if results is None:
            if not folder.model.exists():
                inference.save(fit(loaded, splits, folder, model), folder.model)
            predictor = inference.load(folder.path, model=model)
            test = predictor.assess(splits.test)
            storage.write_whole(folder.report, report(predictor, folder.history(), test))
            folder.write_results(results := test.metrics)
            progress.say(f"Wrote {folder.report}")
        else:
            progress.say(f"The run in {folder.path} has already finished.")
        return Run(folder.path, results, folder.history(), model)
